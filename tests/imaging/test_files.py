import os
import subprocess

import numpy as np
import PIL.Image
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.errors import EdgedError
from edged.imaging.files import (
    count_video_frames,
    read_frames,
    read_media,
    read_still,
    read_video_frames,
)
from edged.imaging.limits import TooLargeError
from edged.imaging.scale import get_qhd_size
from tests import requirements
from tests.images import get_live_still, write_still_frames, write_video


def create_image():
    return PIL.Image.fromarray(get_live_still()[..., ::-1])


@given(st.integers(1, 9000), st.integers(1, 9000))
def test_qhd_keeps_the_aspect_ratio_and_never_upscales(width, height):
    scaled_width, scaled_height = get_qhd_size(width, height)
    assert max(scaled_width, scaled_height) <= 960 and min(scaled_width, scaled_height) <= 540
    assert scaled_width <= width and scaled_height <= height
    assert abs(scaled_width * height - scaled_height * width) <= width + height


@pytest.mark.parametrize(("orientation", "degrees"), [(3, 180), (6, 90), (8, 270)])
def test_exif_orientation_is_applied(tmp_path, orientation, degrees):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    create_image().rotate(degrees, expand=True).save(
        tmp_path / "Ünï 写真.JPG", exif=exif, quality=95
    )
    assert np.abs(read_still(tmp_path / "Ünï 写真.JPG") - get_live_still().astype(int)).mean() < 3


@pytest.mark.parametrize(("mode", "suffix"), [("RGBA", "png"), ("CMYK", "tif"), ("RGB", "bmp")])
def test_other_colour_modes_give_the_same_pixels(tmp_path, mode, suffix):
    create_image().convert(mode).save(path := tmp_path / f"a.{suffix}")
    assert np.array_equal(read_still(path), get_live_still())


def test_grey_is_read_at_8_and_16_bits(tmp_path):
    grey = np.asarray(create_image().convert("L"))
    for pixels in (grey, grey.astype(np.uint16) * 257):
        PIL.Image.fromarray(pixels).save(tmp_path / "a.png")
        assert np.array_equal(read_still(tmp_path / "a.png"), np.dstack([grey] * 3))


def test_directory_is_ordered_naturally_or_by_timestamps(tmp_path):
    directory = write_still_frames(tmp_path / "frames", get_live_still(), 11)
    (directory / "._0.jpg").write_text("a Mac's notes")
    (directory / "5.jpg").write_bytes((directory / "5.jpg").read_bytes()[:900])
    frames = list(read_frames(directory))
    assert [round(30 * seconds) for seconds, _ in frames] == [0, 1, 2, 3, 4, 6, 7, 8, 9, 10]
    assert np.array_equal(frames[-1][1], read_still(directory / "10.jpg"))
    timestamped = write_still_frames(tmp_path / "stamped", get_live_still(), 2)
    (timestamped / "0.jpg").rename(timestamped / "170000000125.jpg")
    (timestamped / "1.jpg").rename(timestamped / "17000000005.jpg")
    assert [seconds for seconds, _ in read_frames(timestamped)] == [0, 0.75]


def run_ffmpeg(*arguments):
    command = [
        requirements.require_program("ffmpeg"),
        "-nostdin",
        "-v",
        "error",
        *map(str, arguments),
    ]
    subprocess.run(command, check=True)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """3 s of H.264 at 30 fps with one keyframe, and audio. The index precedes the data."""
    path = tmp_path_factory.mktemp("clip") / "clip.mp4"
    inputs = "-f lavfi -i testsrc2=96x64:30:3 -f lavfi -i sine=r=8000:d=3 -movflags faststart"
    run_ffmpeg(*inputs.split(), path)
    return path


def read_images(source):
    return np.array([frame for _, frame in read_frames(source)])


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotation_tag_is_applied(clip, tmp_path, degrees):
    path = tmp_path / "phone.mp4"
    run_ffmpeg("-i", clip, "-c", "copy", "-metadata:s:v:0", f"rotate={degrees}", path)
    assert np.array_equal(read_images(path), np.rot90(read_images(clip), degrees // 90, (1, 2)))


def test_video_trimmed_without_reencoding_starts_at_the_cut(clip, tmp_path):
    run_ffmpeg("-ss", 1, "-i", clip, "-c", "copy", path := tmp_path / "trimmed.mp4")
    assert np.array_equal(read_images(path), read_images(clip)[30:])
    assert [seconds for seconds, _ in read_frames(path)] == pytest.approx(np.arange(60) / 30)
    assert count_video_frames(path) == 60


def test_audio_may_outlast_the_video(clip, tmp_path):
    arguments = "-f lavfi -i sine=r=8000:d=20 -map 0:v -map 1:a -c:v copy -c:a flac"
    run_ffmpeg("-i", clip, *arguments.split(), path := tmp_path / "long.mkv")
    assert np.array_equal(read_images(path), read_images(clip))
    assert count_video_frames(path) == 90


@pytest.mark.parametrize("name", [b"caf\xe9.mp4", b"http:a%d.MP4", b"download", b"video.txt"])
def test_file_name_does_not_affect_decoding(clip, tmp_path, name):
    (path := tmp_path / os.fsdecode(name)).write_bytes(clip.read_bytes())
    assert np.array_equal(read_images(path), read_images(clip))


def test_bytes_decode_like_their_file(clip):
    assert np.array_equal(read_images(clip.read_bytes()), read_images(clip))


def test_selected_frames_keep_their_indices_and_times(clip):
    selected = list(read_video_frames(clip, {3, 45}))
    assert [(index, seconds) for index, seconds, _ in selected] == [(3, 0.1), (45, 1.5)]
    assert np.array_equal(selected[1][2], read_images(clip)[45])


@pytest.mark.parametrize("suffix", ["avi", "mkv", "mp4"])
def test_truncated_video_is_an_error(clip, tmp_path, suffix):
    run_ffmpeg("-i", clip, "-c", "copy", "-movflags", "faststart", path := tmp_path / f"a.{suffix}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(EdgedError, match="cut short"):
        list(read_frames(path))


@pytest.mark.parametrize("text", ["words\n" * 999, "ffconcat version 1.0\nfile clip.mp4\n"])
def test_text_and_playlists_are_not_videos(clip, monkeypatch, text):
    monkeypatch.chdir(clip.parent)
    (path := clip.with_name("notes.txt")).write_text(text)
    with pytest.raises(EdgedError, match="not an image or a video"):
        read_media(path)


def test_oversized_video_is_refused(tmp_path):
    (path := tmp_path / "huge.y4m").write_text("YUV4MPEG2 W9000 H9000 F30:1\nFRAME\n")
    with pytest.raises(TooLargeError, match="64 megapixels"):
        read_media(path)


@pytest.mark.parametrize("suffix", ["heic", "avif", "gif", "webp", "mpo"])
def test_modern_formats_are_stills(tmp_path, suffix):
    path = tmp_path / f"photo.{suffix}"
    if suffix == "heic":
        pillow_heif.from_pillow(create_image()).save(path, enc_params={"preset": "ultrafast"})
    elif suffix == "mpo":  # A phone's JPEG with a gain map as its second image.
        create_image().save(path, save_all=True, append_images=[create_image().rotate(180)])
    else:
        create_image().save(path, speed=10)
    for source in (path, path.read_bytes()):
        assert np.abs(read_media(source) - get_live_still().astype(int)).mean() < 5


@pytest.mark.parametrize("suffix", ["gif", "png", "webp"])
def test_animation_is_a_clip(tmp_path, suffix):
    first, *others = (PIL.Image.new("RGB", (32, 32), (red, 0, 0)) for red in (0, 100, 200))
    path = tmp_path / f"animation.{suffix}"
    first.save(path, save_all=True, append_images=others, duration=50, lossless=True)
    decoded = [(seconds, frame[0, 0, 2]) for seconds, frame in read_media(path)]
    assert decoded == [(0, 0), (0.05, 100), (0.1, 200)]


def test_raw_mjpeg_is_a_clip(tmp_path):
    video = write_video(tmp_path / "a.avi", [get_live_still()] * 3)
    run_ffmpeg("-i", video, "-c", "copy", path := tmp_path / "a.mjpeg")
    assert len(list(read_media(path))) == 3
