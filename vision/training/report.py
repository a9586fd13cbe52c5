"""report.html: a run's scores, curves, pictures and settings in one file that needs nothing else."""

import base64
import csv
import io
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from html import escape

from matplotlib.figure import Figure

from vision.data.splits import spread
from vision.io.atomic import write_text
from vision.runs import RunFolder

Curve = dict[int, float]
_BASELINE_MARK = "_baseline"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 66rem; margin: 2rem auto; padding: 0 1rem; color: #222 }
table { border-collapse: collapse } td, th { padding: .3rem 1rem; border-bottom: 1px solid #ddd; text-align: right }
td:first-child, th:first-child { text-align: left; padding-left: 0 } img { max-width: 100% } figure { margin: 1rem 0 }
figure img { width: 100%; image-rendering: pixelated } figcaption { color: #666 }
pre { background: #f5f5f5; padding: 1rem; overflow: auto }
"""


def write_report(
    run: RunFolder, title: str, summary: str, table: Sequence[Sequence[str]], picture_caption: str
) -> None:
    rows = [
        "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"
        for tag, row in zip(["th"] + ["td"] * len(table), table, strict=False)
    ]
    figures = [
        f"<figure>{_image(file.read_bytes(), 'Validation pictures')}"
        f"<figcaption>Step {escape(file.stem.removeprefix('step_').lstrip('0'))}</figcaption></figure>"
        for file in spread(sorted(run.pictures.glob("step_*.png"), reverse=True), 3)
    ]
    curves = read_curves(run)
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>',
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>',
        f"<h1>{escape(title)}</h1><p>{escape(summary)}</p><table>{''.join(rows)}</table>",
        f"<h2>Curves</h2>{_image(_plot(curves), 'Training and validation curves')}" if curves else "",
        f"<h2>Pictures</h2><p>{escape(picture_caption)}</p>{''.join(figures)}" if figures else "",
        f"<details><summary>Settings</summary><pre>{escape(run.config.read_text('utf-8'))}</pre></details></html>\n",
    ]
    write_text(run.report, "\n".join(parts))


def read_curves(run: RunFolder) -> dict[str, Curve]:
    """Each logged value by step, over all launches. Where launches overlap, the later one counts."""
    curves: dict[str, Curve] = defaultdict(dict)
    for file in sorted(run.logs.glob("csv/*/metrics.csv")):
        for row in csv.DictReader(io.StringIO(file.read_text(errors="replace").replace("\0", ""))):
            try:
                values = {name: float(text) for name, text in row.items() if text}
                step = int(values.pop("step")) + 1  # Lightning labels a value with the steps before its own.
            except (KeyError, TypeError, ValueError):
                continue  # A killed process may leave half a row.
            for name in values.keys() - {"epoch"}:
                curves[name][step] = values[name]
    return dict(sorted(curves.items(), key=lambda item: (not item[0].startswith("val/"), item[0])))


def _plot(curves: Mapping[str, Curve]) -> bytes:
    """A panel for each value. One named `X_baseline` or `X_baseline_NAME` is drawn in the panel of `X`."""
    names = [name for name in curves if _BASELINE_MARK not in name]
    rows = math.ceil(len(names) / 3)
    figure = Figure(figsize=(11, 2.7 * rows), layout="constrained")
    for position, name in enumerate(names, start=1):
        axes = figure.add_subplot(rows, 3, position, title=name, xlabel="step")
        axes.plot(
            *zip(*sorted(curves[name].items()), strict=True),
            marker="." if len(curves[name]) < 30 else "",
            label="model",
        )
        for baseline in (other for other in curves if other.startswith(name + _BASELINE_MARK)):
            label = baseline.removeprefix(name + _BASELINE_MARK).replace("_", " ").strip() or "trivial baseline"
            axes.plot(*zip(*sorted(curves[baseline].items()), strict=True), ".--", label=label)
            axes.legend(frameon=False)
        axes.spines[["top", "right"]].set_visible(False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def _image(png: bytes, description: str) -> str:
    return f'<img alt="{description}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'
