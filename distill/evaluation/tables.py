"""Scores as rows of text and as JSON fields."""

from collections.abc import Mapping

from distill.evaluation.recall import RECALL_NAMES
from distill.evaluation.students import Scores


def score_rows(scores: Mapping[str, Scores], corner: str) -> list[list[str]]:
    """The mean over students, and its standard deviation where there are several."""

    def cell(values: Scores) -> str:
        return f"{values.mean():.1f}" + (f" ± {values.std():.1f}" if len(values) > 1 else "")

    return [[corner, *RECALL_NAMES], *([label, *map(cell, values.T)] for label, values in scores.items())]


def score_fields(scores: Scores) -> dict[str, float | None]:
    """Such as `ir1` and `ir1_std`."""
    fields: dict[str, float | None] = {}
    for name, values in zip(RECALL_NAMES, scores.T, strict=True):
        key = "mean_recall" if name == "mean" else name.lower().replace("@", "")
        fields |= {key: float(values.mean()), f"{key}_std": float(values.std()) if len(values) > 1 else None}
    return fields
