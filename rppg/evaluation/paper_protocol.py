"""The CanonicalPhys authors' evaluation: overall scores take whole videos, and scores by pose take single chunks."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from rppg.evaluation.metrics import Result, ScoredWindow
from rppg.evaluation.protocol import compare
from rppg.evaluation.replay import replay
from rppg.faces.canonical.template import FPS
from rppg.faces.clip import Example, TrackedClip
from rppg.model.method_choice import Method
from rppg.model.predictors import load_paper_network
from rppg.signal.classical import classical_bvp
from rppg.signal.filters import standardize
from vision.geometry.quads import Floats

_YAW_FILTER = 5  # frames
_MAX_INVALID = 0.25


def score_as_in_paper(
    examples: Iterable[Example], methods: Sequence[Method], chunk: int, device: str
) -> tuple[list[ScoredWindow], list[ScoredWindow]]:
    """Return a window for each video, and one for each of its disjoint chunks of that many frames.

    The first method is a network with the paper's formulas, and the others are classical.
    """
    network = load_paper_network(methods[0], device)
    videos, chunks = [], []
    for name, subject, count, read, pulse, skin_tone, _ in examples:
        labels = np.full(count, np.nan) if pulse is None else np.diff(pulse, append=pulse[-1])
        starts = [at for at in range(0, count - chunk + 1, chunk) if np.ptp(labels[at : at + chunk]) > 0]
        if not starts:
            continue
        start_s = read(0, 1).start_s
        pieces = []  # The differences of the label and of each method's signal
        for at, clip in ((at, read(at, chunk)) for at in starts):
            colours = replay([clip])[0].colours
            classical = [np.diff(classical_bvp(other.name, colours), append=np.nan) for other in methods[1:]]
            signals = standardize(network.predict(clip)), *np.nan_to_num(classical)
            pieces.append(np.stack([labels[at : at + chunk], *signals]))
            place = start_s + at / FPS, chunk / FPS, chunk_yaw_deg(clip), skin_tone
            chunks.append(ScoredWindow(name, subject, *place, list(_results(pieces[-1]))))
        place = start_s + starts[0] / FPS, len(starts) * chunk / FPS, math.nan, skin_tone
        videos.append(ScoredWindow(name, subject, *place, list(_results(np.hstack(pieces)))))
    return videos, chunks


def chunk_yaw_deg(clip: TrackedClip) -> float:
    """Return the median of the absolute, median-filtered yaw, or NaN if a quarter of the frames show no face."""
    if np.mean(~clip.valid) >= _MAX_INVALID:
        return math.nan
    yaws_deg = np.degrees(np.arctan2(clip.rotations[:, 0, 2], clip.rotations[:, 2, 2]))
    neighbours = np.lib.stride_tricks.sliding_window_view(np.pad(yaws_deg, _YAW_FILTER // 2, "edge"), _YAW_FILTER)
    return float(np.median(np.abs(np.median(neighbours, axis=1))))


def _results(differences: Floats) -> Iterator[Result]:
    contact, *signals = np.cumsum(differences, axis=1)
    return (Result(compare(signal, contact), answer_error_bpm=None) for signal in signals)
