"""What each part of CanonicalPhys earns, by yaw, on held-out generated subjects.

    OMP_NUM_THREADS=1 python -m benchmarks.rppg_ablation FOLDER

Each variant is trained with each seed into FOLDER and scored, unless that is done. With one seed, all see the same
clips in the same order, which are rendered once.
"""

import argparse
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from pytorch_lightning import Trainer, seed_everything

from rppg.evaluation.datasets import score_windows
from rppg.evaluation.metrics import YAW_BINS_DEG, yaw_bin
from rppg.generated.subjects import held_out_examples
from rppg.model.method_choice import Method, choose_method
from vision.geometry.quads import Floats
from vision.training.cli import TaskCLI
from vision.training.sampling import Samples
from vision.training.tasks import TASKS, preset_file

VARIANTS = {  # The preset of each row, and its flags
    "Box crop": ("box",),
    "Homography": ("homography",),
    "and the Lambertian weight": ("only-lambertian",),
    "and ROI consistency": ("only-roi",),
    "and POS distillation": ("only-pos",),
    "and all three": ("all-priors",),
    "Our homography": ("mesh", "--model.network.warp=homography"),
    "Mesh warp": ("mesh",),
    "Beamformer, homography": ("default", "--model.network.warp=homography"),
    "Beamformer, mesh warp": ("default",),
}
SEEDS = (0, 1, 2)
SUBJECTS = 48
STEPS = 400
_COST = ("--data.frames=96", "--data.batch_size=2", f"--trainer.max_steps={STEPS}")


class Remembered:
    """Samples that are drawn once, whichever variant asks for them first."""

    def __init__(self, samples: Samples[Any]) -> None:
        self.samples = samples
        self._drawn: dict[int, Any] = {}

    def __len__(self) -> int:
        return len(self.samples)

    def draw(self, item: int, rng: np.random.Generator) -> Any:
        state = rng.bit_generator.state["state"]["state"]
        if state not in self._drawn:
            self._drawn[state] = self.samples.draw(item, rng)
        return self._drawn[state]


def train(folder: Path, seed: int) -> dict[Path, Method]:
    """Train each variant that has no weights yet. Return them all and POS, by the files for their scores."""
    paths = [folder / f"{seed} {name}.safetensors" for name in VARIANTS]
    remembered = None
    for path, (preset, *flags) in zip(paths, VARIANTS.values(), strict=True):
        if path.exists():
            continue
        files = [preset_file("rppg", name) for name in ("default", preset)]
        cli = TaskCLI("rppg", TASKS["rppg"], files, [*_COST, *flags, f"--seed_everything={seed}"])
        seed_everything(seed, verbose=False)
        cli.build()
        if remembered is None or remembered.samples != cli.datamodule.train:
            remembered = Remembered(cli.datamodule.train)
        cli.datamodule.train = remembered
        trainer = Trainer(
            accelerator="cpu", precision="bf16-mixed", max_steps=STEPS, limit_val_batches=0, barebones=True
        )
        trainer.fit(cli.model, datamodule=cli.datamodule)
        cli.model.export(path)
    return {path.with_suffix(".npy"): choose_method(None, path) for path in paths} | {folder / "pos.npy": Method("pos")}


def score(methods: dict[Path, Method]) -> Floats:
    """Return the yaw, the absolute error and the SNR of each method's clips. Each method's are kept in its file."""
    for fixed_box in (True, False):
        group = {
            file: method
            for file, method in methods.items()
            if (method.header.config.formulas == "paper") == fixed_box and not file.exists()
        }
        examples = held_out_examples(range(SUBJECTS if group else 0), fixed_box)
        windows = list(score_windows(examples, list(group.values()), None, "cpu"))
        for at, file in enumerate(group):
            results = [(window.yaw_deg, window.results[at].forced) for window in windows]
            np.save(file, [(yaw_deg, abs(forced.error_bpm), forced.snr_db) for yaw_deg, forced in results])
    return np.stack([np.load(file) for file in methods])


def print_table(scores: Floats) -> None:
    """Print a Markdown table of scores of shape (seed, method, clip, 3). ± is the standard deviation over the seeds."""
    bins = np.array([yaw_bin(yaw_deg) for yaw_deg in scores[0, 0, :, 0]])
    errors, snr_db = scores[..., 1], scores[..., 2]
    columns = {f"{name} (n={(bins == name).sum()})": errors[..., bins == name].mean(axis=2) for name in YAW_BINS_DEG}
    columns |= {"all": errors.mean(axis=2), "SNR, dB": snr_db.mean(axis=2)}
    print(f"| | {' | '.join(columns)} |\n|{' --- |' * (len(columns) + 1)}")
    for row, name in enumerate([*VARIANTS, "POS, with no training"]):
        cells = (f"{values[:, row].mean():.1f} ± {values[:, row].std(ddof=1):.1f}" for values in columns.values())
        print(f"| {name} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", module="pytorch_lightning")
    print_table(np.stack([score(train(folder, seed)) for seed in SEEDS]))


if __name__ == "__main__":
    main()
