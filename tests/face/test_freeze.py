"""A feed in which only noise or a shift of the whole frame changes the face is never live."""

import io

import av
import cv2
import numpy as np
import pytest

import edged
from tests.images import read_burst

FPS = 25


@pytest.fixture
def live_frames(weights, sample):
    return read_burst(sample, "cam10", "live")[:FPS]


def get_reasons(frames):
    liveness = edged.Liveness(second_opinion=False)
    return [liveness.update(frame, index / FPS).reason for index, frame in enumerate(frames)]


def transcode(frames, codec, kilobits_per_second, gop_size):
    buffer, bit_rate = io.BytesIO(), str(1000 * kilobits_per_second)
    options = {"b": bit_rate, "maxrate": bit_rate, "bufsize": bit_rate, "g": str(gop_size)}
    if codec != "mjpeg":
        options["preset"] = "superfast"
    if codec == "libx265":
        options["x265-params"] = "log-level=none:pools=none"
    with av.open(buffer, "w", "matroska") as container:
        stream = container.add_stream(codec, FPS, options, thread_count=1)
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        stream.cctx.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "bgr24")))
        container.mux(stream.encode())
    with av.open(io.BytesIO(buffer.getvalue())) as container:
        return [frame.to_ndarray(format="bgr24") for frame in container.decode(video=0)]


@pytest.mark.parametrize(
    "encoding",
    [("libx264", 512, 25), ("libx264", 200, 5), ("libx265", 256, 15), ("mjpeg", 4000, 1)],
    ids=str,
)
def test_a_held_frame_is_frozen_within_a_second_through_any_codec(live_frames, encoding):
    reasons = get_reasons(transcode(live_frames + live_frames[-1:] * 2 * FPS, *encoding))
    assert "live" in reasons[:FPS]
    assert set(reasons[2 * FPS - 1 :]) == {"frozen"}


@pytest.mark.parametrize(
    ("noise", "step", "jitter", "gain_step"),
    [(0.5, 0, 0, 0), (8, 0, 0, 0), (0, 1, 0, 0), (2, 0.3, 0, 0), (1, 0, 8, 0), (1, 0, 0, -0.01)],
)
def test_a_still_is_never_live(live_frames, noise, step, jitter, gain_step):
    still, random = live_frames[0], np.random.default_rng(0)
    noise_rows = random.normal(0, noise, (2 * len(still), *still.shape[1:])).astype(np.float32)
    frames = []
    for index in range(FPS):
        right, down = random.uniform(-jitter, jitter, 2)
        shift = np.float32([[1, 0, right + index * step], [0, 1, down]])
        frame = cv2.warpAffine(still, shift, still.shape[1::-1], borderMode=cv2.BORDER_REFLECT)
        frame_noise = noise_rows[random.integers(len(still)) :][: len(still)]
        gain = 1 + index * gain_step
        frames.append(cv2.addWeighted(frame, gain, frame_noise, 1, 0, dtype=cv2.CV_8U))
    reasons = get_reasons(frames)
    assert "live" not in reasons and reasons[-1] == "frozen"


def test_a_held_face_is_frozen_while_its_surroundings_move(live_frames):
    still = live_frames[0]
    (face,) = edged.Liveness().update(still, 0).faces
    x, y, width, height = map(round, face.box)
    frames = [np.roll(still, index, axis=1) for index in range(FPS)]
    for frame in frames:
        region = np.s_[y - 30 : y + height + 30, x - 30 : x + width + 30]
        frame[region] = still[region]
    assert "live" not in get_reasons(frames)


def test_a_person_is_live_again_when_the_feed_resumes(live_frames):
    reasons = get_reasons(live_frames + live_frames[-1:] * FPS + live_frames[::-1])
    assert (reasons[2 * FPS - 1], reasons[-1]) == ("frozen", "live")
