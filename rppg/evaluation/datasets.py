"""Scoring a method, and POS beside it, on one data set. Both get the same windows and the same yaws."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rppg.evaluation.loading import load_examples
from rppg.evaluation.metrics import Result, ScoredWindow, Summary, summarize
from rppg.evaluation.paper_protocol import score_as_in_paper
from rppg.evaluation.protocol import compare
from rppg.evaluation.replay import replay
from rppg.evaluation.track_cache import CacheEntry
from rppg.faces.canonical.template import FPS
from rppg.faces.clip import Example
from rppg.model.chunks import NetworkThread
from rppg.model.method_choice import Method
from rppg.signal.estimate import Estimate, estimate_rate
from rppg.signal.filters import band_pass
from rppg.signal.harmonics import read_rate
from rppg.signal.quality import assess_quality
from rppg.signal.rate import Mask
from rppg.signal.segment import MIN_FRAMES
from vision.core.console import log_warnings, progress
from vision.core.errors import InputError, name_some
from vision.data.pulses.discovery import find_videos
from vision.data.pulses.record import Labels, PulseVideo
from vision.data.pulses.splits import Split, choose_videos, subject_range
from vision.geometry.quads import Floats

GENERATED = "generated"
_READ_FRAMES = 10 * FPS  # at a time


class Protocol(NamedTuple):
    """The options of `rppg evaluate`."""

    window_s: float | None
    subjects: tuple[float, float]
    face_models: Path | None
    device: str
    split: Split = "subjects"
    paper_chunk: int | None = None  # The frames in a chunk, for the paper's protocol in place of windows


class Evaluation(NamedTuple):
    """The windows and the scores of one data set, and what was left out of them."""

    dataset: str
    layout: str
    windows: list[ScoredWindow]
    summaries: list[Summary]
    untracked_s: float
    unscored_s: float  # with a face, but with a hole in the label or in a last piece that is too short
    skipped: list[str]


def evaluate(dataset: str, method: Method, protocol: Protocol) -> Evaluation:
    """Score a method and POS on the data set at a path, or on the held-out `generated` subjects."""
    methods = [method] if method.name == "pos" else [method, Method("pos")]
    fixed_box = method.header.config.formulas == "paper"
    layout = "generated faces"
    tracked_s = untracked_s = 0.0
    skipped: list[str] = []
    if dataset == GENERATED:
        examples, count = _generated_examples(protocol.subjects, fixed_box)
    else:
        chosen = choose_videos(find_videos(dataset), protocol.subjects, protocol.split)
        videos, skipped = _select_videos(chosen, method, dataset, protocol.split)
        examples, failures, untracked_s = load_examples(videos, protocol.face_models, fixed_box=fixed_box)
        skipped += failures
        count = len(examples)
        layout = ", ".join(sorted({video.layout for video in videos}))
        tracked_s = sum(example.length / FPS for example in examples)
    examples = progress(examples, "Scoring", count)
    if protocol.paper_chunk:
        windows, chunks = score_as_in_paper(examples, methods, protocol.paper_chunk, protocol.device)
    else:
        windows, chunks = list(score_windows(examples, methods, protocol.window_s, protocol.device)), []
    if not windows:
        raise InputError(f"{dataset} has no window in which a face is followed and a pulse trace is whole.")
    scored_s = sum(window.seconds for window in windows)
    lost = round(untracked_s * len(windows) / scored_s)
    summaries = [summarize(windows, index, scored.name, lost, chunks) for index, scored in enumerate(methods)]
    return Evaluation(dataset, layout, windows, summaries, untracked_s, max(0, tracked_s - scored_s), skipped)


def _generated_examples(span: tuple[float, float], fixed_box: bool) -> tuple[Iterable[Example], int]:
    from rppg.generated.subjects import TEST_MAX_YAWS_DEG, TEST_SUBJECTS, held_out_examples

    subjects = range(TEST_SUBJECTS)[subject_range(TEST_SUBJECTS, span)]
    if not subjects:
        raise InputError(f"That range holds none of the {TEST_SUBJECTS} generated subjects. Widen --subjects.")
    return held_out_examples(subjects, fixed_box), len(subjects) * len(TEST_MAX_YAWS_DEG)


def _select_videos(
    videos: list[PulseVideo], method: Method, dataset: str, split: Split
) -> tuple[list[PulseVideo], list[str]]:
    """Return the labelled videos that the weights have not seen, and sentences about the rest.

    One video that was trained on rules out its subject, except in the toolbox's splits, which may cut through subjects.
    """
    kind, name_of = ("videos", attrgetter("path")) if split == "toolbox" else ("subjects", attrgetter("subject"))
    trained_on = method.header.trained_on
    seen = {name_of(video) for video in videos if trained_on and CacheEntry.of(video).fingerprint in trained_on}
    unlabelled = [video.path.name for video in videos if video.labels is Labels]
    skipped = [f"Left out videos without a pulse trace: {name_some(unlabelled)}."] if unlabelled else []
    if seen:
        skipped.append(f"Left out the {kind} that these weights were trained on: {name_some(sorted(map(str, seen)))}.")
    selected = [video for video in videos if video.labels is not Labels and name_of(video) not in seen]
    if not selected:
        advice = ["Put NAME.csv beside each NAME.mp4."] if unlabelled else []
        reasons = [*skipped, *advice] or ["Widen --subjects."]
        raise InputError(" ".join([f"{dataset} has nothing to score.", *reasons]))
    log_warnings(skipped, __name__)
    return selected, skipped


def score_windows(
    examples: Iterable[Example], methods: Sequence[Method], window_s: float | None, device: str
) -> Iterator[ScoredWindow]:
    """Yield each window of 5 s or more whose label is whole. Without `window_s`, an example is one window."""
    with ExitStack() as stack:
        networks = []
        for method in methods:
            if method.weights:
                networks.append(stack.enter_context(closing(NetworkThread(method, device))))
                networks[-1].loaded.result()  # SciPy, which examples use, fails while another thread imports PyTorch.
        for name, subject, count, read, pulse, skin_tone, _ in examples:
            if pulse is None or np.isnan(pulse).all():
                continue
            parts = (read(start, min(_READ_FRAMES, count - start)) for start in range(0, count, _READ_FRAMES))
            plain, *with_networks = replay(parts, networks)
            estimates = [estimate_rate(with_networks.pop(0) if m.weights else plain, m.name) for m in methods]
            assessed = [(estimate, assess_quality([estimate]).reliable) for estimate in estimates]
            length = round(window_s * FPS) if window_s else count
            first, last = np.flatnonzero(np.isfinite(pulse))[[0, -1]].tolist()
            for start in range(first, last + 2 - MIN_FRAMES, length):
                frames = slice(start, min(start + length, last + 1))
                contact = pulse[frames]
                if np.isfinite(contact).all() and np.ptp(contact):
                    results = [_score_window(estimate, mask, contact, frames) for estimate, mask in assessed]
                    yaw_deg = float(np.median(np.abs(plain.yaws_deg[frames])))
                    start_s = plain.start_s + start / FPS
                    yield ScoredWindow(name, subject, start_s, len(contact) / FPS, yaw_deg, skin_tone, results)


def _score_window(estimate: Estimate, reliable: Mask, contact: Floats, frames: slice) -> Result:
    """A window is answered if half of `measure`'s own windows within it are reliable, or else the nearest of them."""
    starts, length, _ = estimate.spectra
    overhang = np.maximum(frames.start - starts, starts + length - frames.stop).clip(0)
    within = overhang == overhang.min()
    error_bpm = None
    if reliable[within].mean() >= 0.5:
        # The contact PPG is read as finely as the answer is, and not in the protocol's coarse bins.
        error_bpm = float(estimate.rates_bpm[within & reliable].mean() - read_rate(band_pass(contact)).rates_bpm.mean())
    bvp = estimate.bvp if estimate.segment.network_bvp is None else estimate.segment.network_bvp
    return Result(compare(bvp[frames], contact), error_bpm)
