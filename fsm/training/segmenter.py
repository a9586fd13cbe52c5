"""Trains the segmenter on generated scenes: `python -m fsm.training.segmenter FILE`."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from pytorch_lightning import Callback, LightningModule, Trainer, seed_everything
from torch import Tensor
from torch.optim import Optimizer

from fsm.model.segmenter import SEGMENTER_FORMAT, Segmenter
from fsm.training.segmenter_samples import LEVELS, MotionSample, scene_samples, sweeping_network
from vision.core.console import positive_int, progress, user_path
from vision.training.datamodule import DataModule
from vision.training.muon import MuonAdamW
from vision.training.optimization import GuardedSchedule, OptimizerConfig

_CROP_HW = 128, 128
_BATCH_SIZE = 6
_VALIDATION_SHARE = 0.04
_OPTIMIZER = OptimizerConfig(lr=0.004, warmup_steps=50, weight_decay=0.05, guard_after_steps=0, skip_norm=None)
_PLAIN_DIFFERENCE = 6  # The channel of evidence that is the difference from the background. Above 0.7, the baseline.


@dataclass(frozen=True)
class _Crops:
    """Sweeping a scene costs far more than learning from it, so each is kept and cropped again and again."""

    samples: Sequence[MotionSample]
    training: bool

    def __len__(self) -> int:
        return len(self.samples)

    def draw(self, item: int, rng: np.random.Generator) -> MotionSample:
        evidence, masks = self.samples[item]
        if not self.training:
            return MotionSample(evidence, masks)
        top, left = rng.integers(np.subtract(masks.shape[1:], _CROP_HW) + 1)
        window = np.s_[:, top : top + _CROP_HW[0], left : left + _CROP_HW[1]]
        flips = [2] if rng.random() < 0.5 else []
        evidence = evidence[window].flip(flips)
        colours = rng.permutation(3)
        evidence[:6] = evidence[np.r_[colours, 3 + colours]]
        return MotionSample(evidence, masks[window].flip(flips))


class SegmenterModule(LightningModule):
    """Learns both masks by cross-entropy, and by their overlap with the truth, which small subjects need."""

    def __init__(self) -> None:
        super().__init__()
        self.segmenter = Segmenter()

    def training_step(self, batch: MotionSample, _: int) -> Tensor:
        logits = self.segmenter(batch.evidence.contiguous(memory_format=torch.channels_last) / LEVELS).contiguous()
        truth = batch.masks / LEVELS
        losses = F.binary_cross_entropy_with_logits(logits, truth, reduction="none").mean(dim=(0, 2, 3))
        losses = losses + 0.2 * (1 - _overlap(logits.sigmoid(), truth)).mean(dim=0)
        return losses[0] + 0.5 * losses[1]

    def validation_step(self, batch: MotionSample, _: int) -> None:
        evidence, truth = batch.evidence / LEVELS, batch.masks[:, :1] / LEVELS
        found = {"iou": self.segmenter(evidence)[:, :1] > 0, "iou_baseline": evidence[:, _PLAIN_DIFFERENCE, None] > 0.7}
        for name, mask in found.items():
            self.log(f"val/{name}", _overlap(mask.float(), truth).mean(), prog_bar=True, batch_size=1)

    def configure_optimizers(self) -> Optimizer:
        return MuonAdamW(self.segmenter, _OPTIMIZER.lr)

    def configure_callbacks(self) -> Callback:
        return GuardedSchedule(_OPTIMIZER)


def train_segmenter(scenes: Sequence[Sequence[MotionSample]], steps: int, out: Path) -> dict[str, float]:
    """Train on the samples of most scenes, write the weights, and return the scores on the other scenes."""
    seed_everything(0, verbose=False)
    held_out = max(1, round(_VALIDATION_SHARE * len(scenes)))
    validation, train = ([s for scene in part for s in scene] for part in (scenes[:held_out], scenes[held_out:]))
    data = DataModule(_Crops(train, training=True), _Crops(validation, training=False), batch_size=_BATCH_SIZE)
    module = SegmenterModule()
    trainer = Trainer(
        devices=1,
        precision="bf16-mixed",
        max_steps=steps,
        val_check_interval=max(1, steps // 5),
        check_val_every_n_epoch=None,
        num_sanity_val_steps=0,
        logger=False,
        enable_checkpointing=False,
    )
    trainer.fit(module, data)
    SEGMENTER_FORMAT.save(out, module.segmenter.state_dict(), {})
    return {name: float(score) for name, score in trainer.callback_metrics.items()}


def _overlap(found: Tensor, truth: Tensor) -> Tensor:
    """The intersection over the union of each pair of masks. It is near 1 if both are nearly empty."""
    intersection = torch.minimum(found, truth).sum(dim=(2, 3))
    return (intersection + 30) / (torch.maximum(found, truth).sum(dim=(2, 3)) + 30)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=user_path, metavar="FILE", help="the .safetensors file to write")
    parser.add_argument("--scenes", type=positive_int, default=800, help="number of generated scenes")
    parser.add_argument("--steps", type=positive_int, default=4000, help="number of training steps")
    options = parser.parse_args()
    network = sweeping_network()
    numbers = progress(range(options.scenes), "Generating")
    scenes = [list(scene_samples(network, np.random.default_rng([0, number]))) for number in numbers]
    print(train_segmenter(scenes, options.steps, options.out))


if __name__ == "__main__":
    main()
