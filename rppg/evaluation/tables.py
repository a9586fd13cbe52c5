"""Evaluations as tables, as JSON and as CSV."""

import csv
import io
import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

from rppg.evaluation.datasets import Evaluation
from rppg.evaluation.metrics import YAW_BINS_DEG, Metric, ScoredWindow, Scores, Summary
from rppg.evaluation.protocol import Comparison
from vision.io.tables import escape_formula


def heading(evaluation: Evaluation) -> str:
    """Return one line that says what was scored and how much was left out."""
    subjects = len({window.subject for window in evaluation.windows})
    losses = {"without a face": evaluation.untracked_s, "without a whole label or window": evaluation.unscored_s}
    lost = "".join(f"; {seconds:.0f} s {cause}" for cause, seconds in losses.items() if seconds >= 1)
    return f"{evaluation.dataset} ({evaluation.layout}): {len(evaluation.windows)} windows, {subjects} subjects{lost}"


def tables(evaluation: Evaluation) -> Iterator[list[list[str]]]:
    """Yield the rows of the overall, the yaw and any skin-tone table, with a column for each method."""
    methods = [summary.method for summary in evaluation.summaries]
    for title, cells in (("", _overall), ("MAE by yaw (× frontal)", _by_yaw), ("MAE by skin tone", _by_skin_tone)):
        columns = list(map(cells, evaluation.summaries))
        if columns[0]:
            yield [[title, *methods], *([label, *(column[label] for column in columns)] for label in columns[0])]


def as_text(evaluations: Sequence[Evaluation]) -> str:
    """Return each evaluation's heading and tables, for a terminal."""
    blocks = []
    for evaluation in evaluations:
        blocks.append(heading(evaluation))
        for table in tables(evaluation):
            lines = (f"{label:30}" + "".join(f"{cell:>23}" for cell in cells) for label, *cells in table)
            blocks.append("\n".join(lines))
    return "\n\n".join(blocks)


def as_json(evaluations: Sequence[Evaluation]) -> str:
    """Return all scores as one JSON object."""
    datasets = [
        {
            "dataset": evaluation.dataset,
            "layout": evaluation.layout,
            "subjects": len({window.subject for window in evaluation.windows}),
            "untracked_s": evaluation.untracked_s,
            "unscored_s": evaluation.unscored_s,
            "skipped": evaluation.skipped,
            "methods": {summary.method: _summary_fields(summary) for summary in evaluation.summaries},
        }
        for evaluation in evaluations
    ]
    return json.dumps({"datasets": datasets}, allow_nan=False)


def as_csv(evaluations: Sequence[Evaluation]) -> str:
    """Return a CSV table with a row for each window and method."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*ScoredWindow._fields[:-1], "method", *Comparison._fields, "answer_error_bpm"])
    for evaluation in evaluations:
        for *window, results in evaluation.windows:
            for summary, (forced, answer_error_bpm) in zip(evaluation.summaries, results, strict=True):
                writer.writerow(map(_csv_cell, [*window, summary.method, *forced, answer_error_bpm]))
    return text.getvalue()


def _csv_cell(value: object) -> object:
    if isinstance(value, str):
        return escape_formula(value)
    if isinstance(value, float):
        return None if math.isnan(value) else round(value, 3)
    return value


def _summary_fields(summary: Summary) -> dict[str, Any]:
    by_yaw = {
        name: _score_fields(scores) | {"ratio_to_frontal": summary.yaw_ratio(name)}
        for name, scores in summary.by_yaw.items()
    }
    by_skin_tone = {tone: _score_fields(scores) for tone, scores in summary.by_skin_tone.items()}
    return _score_fields(summary.overall) | {"by_yaw": by_yaw, "by_skin_tone": by_skin_tone}


def _score_fields(scores: Scores) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in scores._asdict().items():
        fields |= {name: value.value, f"{name}_se": value.error} if isinstance(value, Metric) else {name: value}
    return fields


def _overall(summary: Summary) -> dict[str, str]:
    scores = summary.overall
    return {
        "MAE (bpm)": _format(scores.mae_bpm),
        "RMSE (bpm)": _format(scores.rmse_bpm),
        "MAPE (%)": _format(scores.mape_percent),
        "Pearson r": _format(scores.pearson_r),
        "SNR (dB)": _format(scores.snr_db),
        "Limits of agreement (bpm)": "{:+.1f} to {:+.1f}".format(*scores.limits_bpm) if scores.limits_bpm else "-",
        "Answered by `measure`": "-" if scores.answered_share is None else f"{scores.answered_share:.0%}",
        "MAE of those (bpm)": _format(scores.answered_mae_bpm),
    }


def _by_yaw(summary: Summary) -> dict[str, str]:
    cells = {}
    for name, scores in summary.by_yaw.items():
        ratio = summary.yaw_ratio(name)
        start = f", from {YAW_BINS_DEG[name][0]}°" if name in YAW_BINS_DEG else ""
        label = f"{name}{start} (n={scores.windows})"
        cells[label] = _format(scores.mae_bpm) + ("" if ratio is None else f" ({ratio:.2f}×)")
    return cells


def _by_skin_tone(summary: Summary) -> dict[str, str]:
    return {f"{tone} (n={scores.windows})": _format(scores.mae_bpm) for tone, scores in summary.by_skin_tone.items()}


def _format(metric: Metric) -> str:
    return " ± ".join(f"{number:.2f}" for number in metric if number is not None) or "-"
