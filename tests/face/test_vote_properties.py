"""The rules of the verdict, as properties of seeded random scenarios.

The limits are literals and are not read from `Rules`, so that a weaker rule fails a test.
"""

import functools
import math
import random
from collections import defaultdict

import pytest

from edged.face.vote import Observation, Vote
from edged.protocol.verdict import Box, Reason

pytestmark = pytest.mark.parametrize("seed", range(8))

SEGMENT_COUNT = 60
PROBLEMS = [Reason.TOO_SMALL, Reason.TOO_DARK, Reason.BLURRED, Reason.TURNED_AWAY, Reason.FROZEN]
TOLERANCE = 1e-5  # seconds


def draw_observation(generator, track, mean_evidence, seconds, score_interval):
    evidence = generator.gauss(mean_evidence, 1)
    fields = {"score_time": seconds - seconds % score_interval}
    match generator.randrange(60):
        case 0:
            evidence, fields["problem"] = None, generator.choice(PROBLEMS)
        case 1:
            fields["problem"] = generator.choice(PROBLEMS)
        case 2:
            evidence = generator.choice([math.nan, math.inf])
        case 3 | 4:
            fields["is_repeat"] = True
        case 5:
            fields["has_moved"] = False
    return Observation(track, Box(200 * (track % 3), 100, 150, 180), evidence, **fields)


@functools.cache
def draw_scenario(seed):
    """Return (seconds, observations) per frame. Faces, scores and frame rates vary by segment."""
    generator, frames, seconds, tracks = random.Random(seed), [], 0.0, [1]
    for segment in range(SEGMENT_COUNT):
        # A pause lets the caution expire, so that every threshold is exercised.
        seconds += generator.choice([0, 0, 0, 0.5, 30])
        kept_tracks = [track for track in tracks if generator.random() < 0.6]
        tracks = [*kept_tracks, segment + 2][: generator.choice([0, 1, 1, 1, 1, 2, 3])]
        means = {track: generator.choice([-4, -0.5, 1, 4, 4, 6]) for track in tracks}
        fps, score_interval = generator.choice([2, 8, 30]), generator.choice([0.01, 0.3, 1.5])
        for _ in range(round(fps * generator.uniform(0.1, 3))):
            seconds += generator.uniform(0.5, 1.5) / fps
            observations = [
                draw_observation(generator, track, mean, seconds, score_interval)
                for track, mean in means.items()
            ]
            frames.append((seconds, observations))
    return frames


def is_scored(observation):
    return observation.evidence is not None and math.isfinite(observation.evidence)


def find_live_frames(seed, vote=None, get_verdict=lambda seconds, verdict: verdict):
    """Yield (seconds, observations, samples) for each `live`; fail if there are hardly any.

    `samples[track]` lists the (seconds, observation) of that track's new, scored frames.
    """
    vote, samples, live_count = vote or Vote(), defaultdict(list), 0
    for seconds, observations in draw_scenario(seed):
        for observation in observations:
            if is_scored(observation) and not observation.is_repeat:
                samples[observation.track].append((seconds, observation))
        if get_verdict(seconds, vote.update(seconds, observations)).verdict == "live":
            live_count += 1
            yield seconds, observations, samples
    assert live_count >= 10


def test_live_needs_every_face_scored_and_moving(seed):
    for _, observations, _ in find_live_frames(seed):
        assert observations and all(is_scored(o) and o.has_moved for o in observations)


def test_live_rests_on_enough_recent_frames_of_each_track(seed):
    for seconds, observations, samples in find_live_frames(seed):
        for observation in observations:
            times = [time for time, _ in samples[observation.track] if time >= seconds - 2]
            assert len(times) >= 3 and times[-1] - times[0] >= 0.2 - TOLERANCE
            assert seconds - samples[observation.track][-1][1].score_time <= 1


def test_live_is_withdrawn_within_300_ms_of_negative_evidence(seed):
    for seconds, observations, samples in find_live_frames(seed):
        for observation in observations:
            recent = [o.evidence for time, o in samples[observation.track] if time > seconds - 0.3]
            assert not recent or max(recent) >= 0


def test_an_answer_needs_a_rolling_live_and_scores_after_the_request(seed):
    vote, request_age = Vote(), 0.9

    def get_answer(seconds, verdict):
        answer = vote.get_verdict_since(seconds - request_age)
        assert answer.verdict != "live" or verdict.verdict == "live"
        return answer

    for seconds, observations, samples in find_live_frames(seed, vote, get_answer):
        for observation in observations:
            score_times = [o.score_time for _, o in samples[observation.track]]
            assert sum(time >= seconds - request_age for time in score_times) >= 3


@pytest.mark.parametrize("is_reloaded", [False, True])
def test_an_earlier_attack_only_delays_live(seed, is_reloaded):
    generator = random.Random(seed)
    fresh_vote, attacked_vote = Vote(), Vote()
    for index in range(-30, 0):
        attacked_vote.update(index / 30, [Observation(1, Box(0, 0, 150, 180), -4.0)])
    if is_reloaded:
        attacked_vote.discard_evidence()
    track = generator.choice([1, 2])
    fresh_indices, attacked_indices = set(), set()
    for index in range(150):
        observations = [draw_observation(generator, track, 3.5, index / 30, 0.01)]
        for vote, indices in ((fresh_vote, fresh_indices), (attacked_vote, attacked_indices)):
            if vote.update(index / 30, observations).verdict == "live":
                indices.add(index)
    assert attacked_indices < fresh_indices and min(attacked_indices) >= 30


def test_no_evidence_outlasts_a_model_reload(seed):
    vote, reload_time = Vote(), -math.inf
    for seconds, _, _ in find_live_frames(seed, vote):
        assert seconds - reload_time >= 0.2
        vote.discard_evidence()
        reload_time = seconds
