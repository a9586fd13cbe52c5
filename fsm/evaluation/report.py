"""Scores as a table, with sentences on what they do and do not measure."""

from collections.abc import Iterator, Sequence

from fsm.evaluation.moving_pixels import MIN_MEDIAN_FRAMES, MIN_MOVING_PIXELS
from fsm.evaluation.protocol import CaptureScores, Scores, mean_scores

_COLUMNS = {"psnr": ("PSNR", 2), "moving_psnr": ("moving", 2), "ssim": ("SSIM", 3), "lpips": ("LPIPS", 3)}
_SPLITS = {
    "own": "the capture's own test split",
    "cameras": "whole cameras of the rig",
    "frames": "single frames",
    "sparse": "random frames of a window",
    "continuous": "masked out of an unbroken stretch",
}
_MOVING_PIXELS = {"median": "that depart from their fixed camera's median", "masks": "that the capture's masks mark"}


def table_lines(results: Sequence[CaptureScores]) -> Iterator[str]:
    """Yield a heading, a row for each capture, their mean if there are several, and then the notes on each."""
    model = mean_scores([result.model for result in results])
    names = [name for name in _COLUMNS if name in model]
    yield "".join(f"{_COLUMNS[name][0]:>7}{'copy':>7}  " for name in names) + "capture"
    for result in results:
        yield _row(names, result.model, result.copy_nearest) + result.capture
    if len(results) > 1:
        copy = mean_scores([result.copy_nearest for result in results])
        yield _row(names, model, copy) + f"mean of {len(results)}"
    yield "Each `copy` column is the best score of copying the input view nearest in place, in time, or in both."
    for result in results:
        yield f"\n{result.capture}"
        yield from (f"  {note}" for note in capture_notes(result))


def capture_notes(result: CaptureScores) -> list[str]:
    """Say how a capture was scored, and whatever makes its scores look better than they are."""
    height, width = result.size_hw
    count = len(result.targets)
    notes = [f"Size {width}x{height}, inputs {len(result.inputs)}, targets {count} ({_SPLITS[result.split]})."]
    if result.interpolation:
        notes.append("This measures only interpolation: the targets lie between neighbouring input frames.")
    if result.repeated_targets:
        notes.append(f"An input has the very camera and time of {result.repeated_targets} of the {count} targets.")
    if result.masked_targets:
        notes.append(f"Pixels that are black in their masks are not scored, in {result.masked_targets} of the targets.")
    if result.hidden_targets:
        notes.append(f"{result.hidden_targets} more targets are left out, as their masks leave nothing to score.")
    if result.dynamic:
        notes.append(_moving_note(result))
    return notes


def _moving_note(result: CaptureScores) -> str:
    if result.moving_pixels is None:
        return f"No moving PSNR: the targets have no motion masks, and no fixed camera with {MIN_MEDIAN_FRAMES} frames."
    pixels = f"pixels {_MOVING_PIXELS[result.moving_pixels]}"
    if not result.moving_targets:
        return f"No moving PSNR: no target has {MIN_MOVING_PIXELS} {pixels}."
    return f"`moving` is the PSNR of {pixels}, in {result.moving_targets} of the {len(result.targets)} targets."


def _row(names: Sequence[str], model: Scores, copy: Scores) -> str:
    return "".join(f"{_cell(model, name)}{_cell(copy, name)}  " for name in names)


def _cell(scores: Scores, name: str) -> str:
    _, digits = _COLUMNS[name]
    return f"{scores[name]:7.{digits}f}" if name in scores else f"{'-':>7}"
