"""The paper's two protocols, which draw inputs and targets at random from a window of one camera's clip.

Sparse views come from the whole window. Continuous views are one unbroken stretch of it, with the targets masked out,
so that rendering them is frame interpolation.
"""

import random
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from vision.core.errors import InputError
from vision.core.settings import require_at_least, require_types
from vision.data.captures.record import Capture, Frame, stack_poses
from vision.data.splits import is_rig, moments

PAPER_INPUTS = 32
PAPER_TARGETS = 8
PAPER_WINDOW = 136  # Of its Table 1
_MIN_FRAMES = 3


@dataclass(frozen=True)
class RandomViews:
    """One of the two protocols.

    Args:
        name: Which one.
        window: The number of consecutive frames to draw from. 0, or a shorter clip, gives the whole clip.
        seed: The draw depends on this and on the clip's cameras, and not on its path or on other clips.
    """

    name: Literal["sparse", "continuous"]
    window: int = PAPER_WINDOW
    seed: int = 0

    def __post_init__(self) -> None:
        require_types(self)
        require_at_least(self, 0, "window")

    def check_window(self, inputs: int | None, targets: int | None) -> None:
        """Refuse counts that the window cannot hold, however long the clip."""
        if self.window and self._counts(self.window, inputs, targets) is None:
            raise InputError(f"A window of {self.window} frames is too short for the views. Give a larger --window.")

    def draw(self, capture: Capture, inputs: int | None, targets: int | None) -> tuple[list[Frame], list[Frame]]:
        """Return inputs and targets, each in order of time. No frame is in both.

        A count that is given is met exactly. None stands for the paper's count, or for fewer in a short clip.
        """
        clip = _clip_frames(capture)
        length = min(self.window or len(clip), len(clip))
        counts = self._counts(length, inputs, targets)
        if counts is None:
            cause = f"{capture.path} has {len(clip)} frames, too few for the {self.name} protocol's views"
            raise InputError(f"{cause}. Lower --inputs or --targets, or take a longer clip.")
        input_count, target_count = counts

        generator = random.Random(f"{self.seed} {_fingerprint(clip)}")
        positions = _random_stretch(range(len(clip)), length, generator)
        if self.name == "sparse":
            # Targets come first, so that they stay the same when only the number of inputs changes.
            shuffled = _shuffled(positions, generator)
            target_positions = shuffled[:target_count]
            input_positions = set(shuffled[target_count : target_count + input_count])
        else:
            stretch = _random_stretch(positions, input_count + target_count, generator)
            target_positions = _shuffled(stretch[1:-1], generator)[:target_count]
            input_positions = set(stretch).difference(target_positions)
        return [clip[index] for index in sorted(input_positions)], [clip[index] for index in sorted(target_positions)]

    def _counts(self, length: int, inputs: int | None, targets: int | None) -> tuple[int, int] | None:
        """Return the numbers of inputs and targets for a window of `length` frames, or None if they do not fit."""
        paper_share = length * PAPER_TARGETS // (PAPER_INPUTS + PAPER_TARGETS)
        target_count = targets or max(1, min(PAPER_TARGETS, paper_share))
        input_count = inputs or min(PAPER_INPUTS, length - target_count)
        if self.name == "continuous" and inputs == 1:
            raise InputError("The continuous protocol has an input at each end. Give --inputs 2 or more.")
        fits = length >= _MIN_FRAMES and input_count + target_count <= length and input_count >= (inputs or 2)
        return (input_count, target_count) if fits else None


def _clip_frames(capture: Capture) -> Sequence[Frame]:
    """Return one frame for each time. Where times repeat, leave out the validation and test cameras."""
    training_frames = [frame for frame in capture.frames if frame.split in (None, "train")]
    for frames in (capture.frames, training_frames):
        if len(moments(frames)) == len(frames):
            return frames
    cause = f"{capture.path} has several frames of one time, and the paper's protocols are for one camera's clip"
    if is_rig(training_frames):
        raise InputError(f"{cause}. Leave out --protocol to hold out whole cameras.")
    raise InputError(f"{cause}. Keep one camera, such as the left eye of a stereo pair, or leave out --protocol.")


def _fingerprint(clip: Sequence[Frame]) -> int:
    """Tell clips apart by their rounded poses, so that a data set does not repeat one draw for all its clips."""
    thousandths = (1000 * stack_poses(clip)).round().long()
    return zlib.crc32(str(thousandths.tolist()).encode())


# These two use only `random()`, the one method whose sequence Python keeps the same from version to version.
def _random_stretch(positions: range, length: int, generator: random.Random) -> range:
    start = int(generator.random() * (len(positions) - length + 1))
    return positions[start : start + length]


def _shuffled(positions: range, generator: random.Random) -> list[int]:
    return sorted(positions, key=lambda _: generator.random())
