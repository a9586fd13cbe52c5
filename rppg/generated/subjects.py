"""The generated data sets: random subjects for training, fixed subjects for testing, and an easy sample clip."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rppg.faces.clip import Example
from rppg.generated.camera import Codec
from rppg.generated.clips import Conditions, GeneratedClip
from rppg.generated.randomness import log_uniform
from rppg.model.chunks import OVERLAP, STEPS

TEST_SUBJECTS = 96
TEST_MAX_YAWS_DEG = (5, 30, 50, 70)  # Each maximum yaw puts most clips' median yaw in another bin.
_TEST_FRAMES = 2 * STEPS - OVERLAP + 1  # 9.6 s, which is exactly two of the network's chunks
_TEST_SEED = 2**63  # Training uses the seeds below this.
# Below 55 bpm the network often reads twice the rate at any yaw, which would hide the yaw's effect.
_TEST_BPM = (55, 150)
_DELIVERY_SHARE = 0.35
_SKIN_TONES = 6  # In the manner of Fitzpatrick's types


def random_clip(
    rng: np.random.Generator,
    count: int,
    ceaseless: float = 0,
    blood_noise: float = 0,
    hardships: float = 0,
    alive: bool = True,
) -> GeneratedClip:
    """Return a training clip with up to `blood_noise`. `ceaseless` turning and `hardships` are probabilities."""
    subject_seed, seed = rng.integers(_TEST_SEED, size=2).tolist()
    conditions = replace(
        Conditions.sample(rng), pauses=rng.random() >= ceaseless, blood_noise=blood_noise * rng.random()
    )
    if hardships and rng.random() < hardships:
        codec: Codec = "h264 for delivery" if rng.random() < _DELIVERY_SHARE else conditions.codec
        conditions = replace(conditions, hardships=True, codec=codec)
    return GeneratedClip(conditions if alive else replace(conditions, pulse=0), subject_seed, seed, count)


def held_out_examples(subjects: range = range(TEST_SUBJECTS), fixed_box: bool = False) -> Iterator[Example]:
    """Yield four clips of each test subject, in one room and at one heart rate, that differ in their maximum yaw."""
    for subject in subjects:
        seed = _TEST_SEED + subject * (1 + len(TEST_MAX_YAWS_DEG))
        rng = np.random.default_rng([seed, 0])
        group, tone = divmod(subject, _SKIN_TONES)
        conditions = replace(Conditions.sample(rng), codec="h264" if group % 2 else "none", pauses=False)
        conditions = replace(conditions, darkness=(tone + rng.random()) / _SKIN_TONES, bpm=log_uniform(rng, *_TEST_BPM))
        for number, max_yaw_deg in enumerate(TEST_MAX_YAWS_DEG, start=1):
            clip = GeneratedClip(replace(conditions, max_yaw_deg=max_yaw_deg), seed, seed + number, _TEST_FRAMES)
            name = f"generated subject {subject}, turning up to {max_yaw_deg} degrees"
            yield Example(
                name, str(subject), _TEST_FRAMES, clip.tracked(fixed_box).part, clip.pulse, skin_tone=tone + 1
            )


def sample_clip(bpm: float, max_yaw_deg: float, seed: int, count: int, size: int) -> GeneratedClip:
    """Return the clip of `rppg sample`: a bare face with a strong pulse, before a fair camera."""
    darkness = np.random.default_rng(seed).uniform(0.1, 0.6)
    conditions = Conditions(
        bpm, darkness, pulse=0.005, max_yaw_deg=max_yaw_deg, sway=0.5, flicker=0.3, sensor_noise=1.2, landmark_jitter=0
    )
    return GeneratedClip(replace(conditions, bare_face=True), seed, seed, count, size)
