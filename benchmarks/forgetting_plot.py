"""The plot and the table of `fsm_forgetting`."""

from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

Curves: TypeAlias = dict[str, list[list[float]]]  # For each memory and length, PSNR on the first quarter and on all
SHIPPED = "Shipped ray table (ours)"
FLAT = "One flat colour"
_PANELS = ("First quarter of the path", "All of the path")
_STYLES: dict[str, dict[str, Any]] = {
    "LaCT": {"color": "black", "linewidth": 2.2},
    "Accumulated (ours)": {"color": "#d55e00", "linewidth": 2.2},
    SHIPPED: {"color": "#0072b2", "linewidth": 2.2},
    FLAT: {"color": "grey", "linestyle": ":"},
}
_VARIANT_COLOURS = ("#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#7f5aa2")


def print_table(seeds: list[Curves], lengths: list[int]) -> None:
    """Print the mean over seeds in Markdown, and the accumulated rule's lead over LaCT in the worst seed."""
    print(f"| First quarter / all | {' | '.join(map(str, lengths))} |\n" + "| --- " * (len(lengths) + 1) + "|")
    for name in seeds[0]:
        cells = (f"{early:.1f} / {whole:.1f}" for early, whole in np.mean([seed[name] for seed in seeds], axis=0))
        print(f"| {name} | {' | '.join(cells)} |")
    leads = np.min([np.subtract(seed["Accumulated (ours)"], seed["LaCT"]) for seed in seeds], axis=0)
    print(f"| Least lead over LaCT | {' | '.join(f'{early:+.1f} / {whole:+.1f}' for early, whole in leads)} |")


def draw_curves(seeds: list[Curves], lengths: list[int], path: Path) -> None:
    """Plot the gain over a flat colour, which takes out how hard each seed's scenes are. Bands span the seeds."""
    figure = Figure(figsize=(9, 4.6), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    colours = iter(_VARIANT_COLOURS)
    for name in seeds[0]:
        style = _STYLES.get(name) or {"color": next(colours), "linewidth": 1, "linestyle": "--"}
        gains = np.array([np.subtract(seed[name], seed[FLAT]) for seed in seeds])
        for panel, rows in zip(panels, np.moveaxis(gains, 2, 0), strict=True):
            panel.plot(lengths, rows.mean(axis=0), label=name, **style)
            if name in _STYLES:
                panel.fill_between(lengths, rows.min(axis=0), rows.max(axis=0), color=style["color"], alpha=0.12, lw=0)
    for panel, title in zip(panels, _PANELS, strict=True):
        panel.set_xscale("log", base=2)
        panel.set_xticks(lengths, map(str, lengths))
        panel.set(title=title, xlabel="Input views")
        panel.grid(alpha=0.25)
    panels[0].set_ylabel("PSNR over one flat colour (dB)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    with rc_context({"svg.fonttype": "none"}):  # Text stays text, which keeps the file small.
        figure.savefig(path)
