"""Measure the challenge against a simulated user, blind playback and flat pictures.

usage: challenge_protocol.py TURNS [--flat DIRECTORY ...] [--fps N ...] [--seek-speed N ...]

TURNS holds videos of a head that turns both ways. The simulated user runs through `edged.Liveness`
with the passive check on. The attacks run through the state machine alone, on yaws from the same
detector, with the passive check and the lockout set aside. Needs `edged models fetch`.
"""

import argparse
import itertools
import math
import random
import statistics
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
from tabulate import tabulate

from edged.face.analyzer import FaceAnalyzer
from edged.face.challenge import Challenge, ChallengeRules, PoseObservation
from edged.face.detector import find_faces, redetect_face
from edged.face.pipeline import Liveness
from edged.face.pose import measure_yaw
from edged.imaging.files import is_still, is_video, read_frames, read_still
from edged.imaging.geometry import get_centre, get_size

REACTION_SECONDS = 0.3, 0.8
SEEK_SPEED = 2.0  # seconds of the clip per second
HOLD_SECONDS = 0.1  # of the clip on each side of a pose, played back and forth while it is held
FLAT_ANGLES = range(-60, 61, 10)
FLAT_ROLLS = 0, 0, 15, 0, -15
CYLINDER_RADII = math.inf, 1.5, 0.75  # in face sizes


def detect_yaw(detector, frame, box=None):
    """Return (yaw, box) of the face near `box` or else the largest; the yaw is None without one."""
    face = box and redetect_face(detector, frame, box, is_precise=True)
    if not face and (faces := find_faces(detector, frame)):
        face = redetect_face(detector, frame, faces[0].box, is_precise=True)
    return (measure_yaw(face.landmarks, face.confidence), face.box) if face else (None, box)


class Clip:
    """A video with the yaw of each frame. `poses` holds a time for each prompt."""

    def __init__(self, path, detector):
        times, self.frames = zip(*read_frames(path), strict=True)
        self.times, self.yaws, box = np.array(times), [], None
        for frame in self.frames:
            yaw, box = detect_yaw(detector, frame, box)
            self.yaws.append(yaw)
        yaws = np.array([yaw or 0.0 for yaw in self.yaws])
        # The first turn to each side, and the most frontal frame between the two.
        left, right = (np.argmax(side >= 0.9 * side.max()) for side in (yaws, -yaws))
        first, last = sorted((left, right))
        center = first + np.abs(yaws[first:last]).argmin()
        indices = {"left": left, "center": center, "right": right}
        self.poses = {prompt: self.times[index] for prompt, index in indices.items()}

    def get_index(self, seconds):
        return int(np.abs(self.times - seconds).argmin())


def simulate_user(analyzer, clip, fps, seek_speed, generator):
    """Return the seconds to a `live` with the assurance `challenge`, or the failure's reason."""
    liveness = Liveness.from_analyzer(analyzer)
    liveness.start_challenge(0.0)
    prompt = target = "center"
    position, reaction_time = clip.poses["center"], math.inf
    for now in (index / fps for index in itertools.count()):
        if now >= reaction_time:
            target, reaction_time = prompt, math.inf
        goal = clip.poses[target] + HOLD_SECONDS * math.sin(7 * now)
        position += np.clip(goal - position, -seek_speed / fps, seek_speed / fps)
        verdict = liveness.update(clip.frames[clip.get_index(position)], now)
        if verdict.challenge != "pending":
            return now if verdict.assurance == "challenge" else str(verdict.reason)
        if verdict.prompt != prompt:
            prompt, reaction_time = verdict.prompt, now + generator.uniform(*REACTION_SECONDS)


def is_attack_passed(get_yaw, fps, generator):
    """Run one challenge on `get_yaw(seconds, prompt)`."""
    challenge = Challenge(generator=generator)
    status = challenge.start(0.0)
    for now in (index / fps for index in itertools.count()):
        status = challenge.update(now, [PoseObservation(1, get_yaw(now, status.prompt), "live")])
        if status.state != "pending":
            return status.state == "passed"


def create_playback(clip, generator):
    """A looped clip from a random offset, at 0.5 to 3 times its speed."""
    offset, speed = generator.uniform(0, clip.times[-1]), generator.uniform(0.5, 3)
    return lambda now, _: clip.yaws[clip.get_index((offset + speed * now) % clip.times[-1])]


def create_script(gaps, signs):
    """Instant turns and returns, repeated, with `gaps` seconds before each movement."""
    times = list(itertools.accumulate(itertools.islice(itertools.cycle(gaps), 24)))

    def get_yaw(now, _):
        count = sum(time <= now for time in times)
        return 0.4 * signs[count // 2 % len(signs)] if count % 2 else 0.0

    return get_yaw


def find_best_script(fps, generator, candidate_count=120, attempt_count=400):
    """Search the scripts that are timed to a round's windows, and periodic ones."""
    windows = [(r.min_delay, r.turn_window, r.return_window) for r in ChallengeRules().rounds]
    gaps = [
        [start + window * (generator.choice((0, 0, 1, 2)) + 0.6) for window in 2 * pair]
        for start, *pair in generator.choices(windows, k=candidate_count)
    ]
    gaps += [[gap / 10] for gap in range(4, 30, 2)]
    scripts = [create_script(each, generator.choices((-1, 1), k=4)) for each in gaps]
    return max(
        scripts,
        key=lambda s: sum(is_attack_passed(s, fps, generator) for _ in range(attempt_count)),
    )


def turn_picture(image, box, degrees, radius, roll):
    """Bend `image` around a vertical cylinder of `radius` face sizes, turn it, and roll it."""
    (center_x, center_y), size = get_centre(box), get_size(box)
    height, width = image.shape[:2]
    arc = np.linspace(-1, 1, 200) * min(width, 1.5 * radius * size)
    x, z = arc, np.zeros_like(arc)
    if math.isfinite(radius):
        x, z = radius * size * np.array([np.sin(a := arc / (radius * size)), 1 - np.cos(a)])
    sine, cosine = math.sin(math.radians(degrees)), math.cos(math.radians(degrees))
    scale = 1 / (1 + (z * cosine - x * sine) / (1.2 * width))
    projected = (x * cosine + z * sine) * scale
    visible = np.gradient(projected) > 0
    columns = np.arange(width) - center_x
    source_x, scales = (
        np.interp(columns, projected[visible], values[visible]) for values in (arc, scale)
    )
    map_x = np.tile(source_x + center_x, (height, 1))
    map_y = (np.arange(height)[:, None] - center_y) / scales + center_y
    turned = cv2.remap(image, map_x.astype("f4"), map_y.astype("f4"), cv2.INTER_LINEAR)
    rotation = cv2.getRotationMatrix2D((center_x, center_y), roll, 1)
    return cv2.warpAffine(turned, rotation, (width, height))


def measure_flat_yaws(detector, paths):
    """Yield, for each picture and cylinder radius, the yaws over FLAT_ANGLES."""
    for path, roll in zip(paths, itertools.cycle(FLAT_ROLLS)):
        image = read_still(path)
        if box := detect_yaw(detector, image)[1]:
            for radius in CYLINDER_RADII:
                turned = (turn_picture(image, box, angle, radius, roll) for angle in FLAT_ANGLES)
                faces = (redetect_face(detector, each, box, is_precise=True) for each in turned)
                if yaws := [measure_yaw(face.landmarks, face.confidence) for face in faces if face]:
                    yield yaws


def create_flat_attack(yaws):
    """Follow each prompt after 0.5 s with the angle that is best for it."""
    poses = {"left": max(yaws), "center": statistics.median(yaws), "right": min(yaws)}
    prompts = []

    def get_yaw(now, prompt):
        prompts.append((now, prompt))
        return poses[next((p for time, p in reversed(prompts) if time <= now - 0.5), "center")]

    return get_yaw


def load_clips(directory, detector):
    return [Clip(path, detector) for path in sorted(Path(directory).iterdir()) if is_video(path)]


def run_users(analyzer, clips, fps, seek_speed, count):
    generator = random.Random(0)
    return [
        simulate_user(analyzer, clips[index % len(clips)], fps, seek_speed, generator)
        for index in range(count)
    ]


def count_playback_passes(clips, fps, count):
    generator = random.Random(0)
    attacks = (create_playback(clips[index % len(clips)], generator) for index in range(count))
    return sum(is_attack_passed(attack, fps, generator) for attack in attacks)


def count_challenge_errors(turns_directory):
    """The README's row: the simulated user and blind playback, at 30 frames a second."""
    analyzer = FaceAnalyzer(detector="yunet", second_opinion=True)
    clips = load_clips(turns_directory, analyzer.detector)
    results = run_users(analyzer, clips, 30, SEEK_SPEED, 200)
    return {
        "live": len(results),
        "live_rejected": sum(isinstance(result, str) for result in results),
        "attacks": 1000,
        "attacks_accepted": count_playback_passes(clips, 30, 1000),
    }


def measure_rows(options):
    analyzer = FaceAnalyzer(detector="yunet", second_opinion=True)
    clips = load_clips(options.turns, analyzer.detector)
    paths = [path for root in options.flat for path in sorted(root.rglob("*")) if is_still(path)]
    random.Random(0).shuffle(paths)
    flat_yaws = list(itertools.islice(measure_flat_yaws(analyzer.detector, paths), 900))
    for fps in options.fps:
        for speed in options.seek_speed:
            results = run_users(analyzer, clips, fps, speed, options.users)
            times = [result for result in results if not isinstance(result, str)]
            failures = dict(Counter(result for result in results if isinstance(result, str)))
            median, slowest = np.percentile(times or [math.nan], [50, 95])
            note = f"median {median:.1f} s, 95th percentile {slowest:.1f} s {failures or ''}"
            yield f"User, seeking at {speed:g}x", fps, len(times), len(results), note
        if options.attacks:
            generator, count = random.Random(0), options.attacks
            yield "Blind playback", fps, count_playback_passes(clips, fps, count), count, ""
            script = find_best_script(fps, generator)
            passes = sum(is_attack_passed(script, fps, generator) for _ in range(10 * count))
            yield "Best blind script", fps, passes, 10 * count, ""
        if flat_yaws:
            generator = random.Random(0)
            passes = sum(is_attack_passed(create_flat_attack(y), fps, generator) for y in flat_yaws)
            yield "Flat pictures", fps, passes, len(flat_yaws), ""


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("turns", type=Path)
    parser.add_argument("--flat", type=Path, nargs="*", default=[], help="directories of stills")
    parser.add_argument("--fps", type=float, nargs="+", default=[30, 8])
    parser.add_argument("--seek-speed", type=float, nargs="*", default=[SEEK_SPEED])
    parser.add_argument("--users", type=int, default=200)
    parser.add_argument("--attacks", type=int, default=1000)
    rows = list(measure_rows(parser.parse_args()))
    print(tabulate(rows, ["Who", "Frames/s", "Passed", "Attempts", ""], "github"))


if __name__ == "__main__":
    main()
