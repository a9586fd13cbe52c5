"""The LightningModule, which joins the batch, the losses, the optimiser and the logging."""

import copy
import logging
import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule
from torch import Tensor
from torch.optim import Optimizer

from rppg.evaluation.protocol import compare
from rppg.model.backbones.base import Backbone, build_backbone
from rppg.model.backbones.beamformer import Beamformer
from rppg.model.canonicalphys import CanonicalPhys
from rppg.model.config import NetworkConfig
from rppg.model.method_choice import SHIPPED_FACTORIZEPHYS, SHIPPED_WEIGHTS, Header, read_header
from rppg.model.paper.network import PaperNetwork
from rppg.model.records import Prediction
from rppg.model.weights import load_network, save_network
from rppg.training.objective import FIXED_WEIGHTS, has_roi_loss, loss_terms, pool_terms
from rppg.training.pool import PooledSample
from rppg.training.samples import RecordedSamples, Sample
from rppg.training.validation_image import validation_image
from vision.core.errors import InputError
from vision.io.images import Pixels
from vision.io.weights import find_weights
from vision.training.callbacks import Outcome
from vision.training.datamodule import global_batch_size, validation_weight
from vision.training.muon import MuonAdamW
from vision.training.optimization import GuardedSchedule, OptimizerConfig, build_adamw

logger = logging.getLogger(__name__)
_METRIC_SUFFIXES = {"Network": "", "POS": "_baseline_pos"}


class RppgModule(LightningModule):
    """Trains CanonicalPhys. The loss is 1 − Pearson's r with the contact PPG, where there is one, plus two priors.

    Args:
        network: Which backbone runs, and what it is shown.
        optimizer: The optimiser, its schedule and the bad-step guard.
        muon: Update the kernels with Muon, and only the rest with AdamW. FactorizePhys uses Adam alone.
        weights: A run folder, a weights file of ours or of FactorizePhys, or `shipped`, to start from. The package has
            weights for the beamformer and for FactorizePhys. A file for another backbone replaces the beamformer.
        roi_weight: The weight of the consistency loss between the forehead and the cheeks. 0 switches it off.
        pos_weight: The weight of the distillation from POS. 0 switches it off. Videos without labels need it.
        dropout: The fraction of channels that three layers drop. Generated faces never repeat, and need none.
        warp_samples: Bilinear samples along each side of a canonical pixel. 1 is quicker and nearly as good, as the
            tracked windows are already close to the canonical size.
        activation_checkpointing: Recompute the first six layers in the backward pass, to save memory.
        epochs: Stop after this many passes over the data, or at trainer.max_steps if that comes first. Each pass is
            validated, and the weights with the lowest Pearson loss there are kept.
    """

    picture_caption = (
        "Held-out clips: four of the network's frames, and the BVP signals of the network (orange), POS (grey) and, "
        "where there is one, the contact sensor (blue)."
    )

    def __init__(
        self,
        network: NetworkConfig = NetworkConfig(),
        *,
        optimizer: OptimizerConfig = OptimizerConfig(),
        muon: bool = False,
        weights: str | None = None,
        roi_weight: float = 0.1,
        pos_weight: float = 0.1,
        dropout: float = 0.1,
        warp_samples: int = 3,
        activation_checkpointing: bool = False,
        epochs: int | None = None,
    ) -> None:
        super().__init__()
        if not (0 <= roi_weight < math.inf and 0 <= pos_weight < math.inf):
            raise InputError(f"roi_weight and pos_weight must not be negative, and are {roi_weight} and {pos_weight}.")
        if warp_samples < 1 or not 0 <= dropout < 1:
            raise InputError("warp_samples must be at least 1, and dropout must lie in [0, 1).")
        if epochs is not None and epochs < 1:
            raise InputError("epochs must be at least 1, or null.")
        self._guard = GuardedSchedule(optimizer)
        self._muon = muon
        self._epochs = epochs
        self._best: dict[str, Any] = {}  # The step, scores and weights of the best epoch
        backbone, self._trained_on = _initial_backbone(network, weights, dropout)
        backbone.activation_checkpointing = activation_checkpointing
        self.network_config = backbone.config
        self.adopted_settings = {"network": asdict(backbone.config)}
        as_in_paper = backbone.config.formulas == "paper"
        self.network = PaperNetwork(backbone) if as_in_paper else CanonicalPhys(backbone, warp_samples)
        if roi_weight and not has_roi_loss(backbone):
            logger.warning("roi_weight has no effect with the mesh warp or the beamformer. See --preset reconstructed.")
        self._loss_weights = FIXED_WEIGHTS | {"roi": roi_weight * has_roi_loss(backbone), "pos": pos_weight}

    def setup(self, stage: str) -> None:
        if stage == "fit" and self._epochs:
            data = self.trainer.datamodule  # type: ignore[attr-defined]
            steps = math.ceil(len(data.train) / global_batch_size(self.trainer, data))
            limit = self.trainer.max_steps if self.trainer.max_steps >= 0 else self._epochs * steps
            self.trainer.fit_loop.epoch_loop.max_steps = min(limit, self._epochs * steps)
            self.trainer.val_check_interval = min(limit, steps) * self.trainer.accumulate_grad_batches
            self.trainer.check_val_every_n_epoch = None

    def on_fit_start(self) -> None:
        samples = getattr(self.trainer.datamodule, "train", None)  # type: ignore[attr-defined]
        if isinstance(samples, RecordedSamples):
            self._trained_on |= {chunk.example.fingerprint for chunk in samples.chunks}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["trained_on"] = sorted(self._trained_on)
        checkpoint["best_epoch"] = self._best

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._trained_on |= set(checkpoint["trained_on"])
        self._best = checkpoint.get("best_epoch", {})

    def forward(self, batch: Sample) -> Prediction:
        prediction: Prediction = self.network(batch.frames, batch.track)
        return prediction._replace(wave=prediction.wave.to(batch.pulse.dtype))

    def training_step(self, batch: Sample | PooledSample, _: int) -> Tensor:
        backbone = self.network.backbone
        if isinstance(batch, PooledSample):
            assert isinstance(backbone, Beamformer)
            terms = pool_terms(backbone, *batch)
        elif self._loss_weights["pos"] or batch.pulse.any(dim=1).all():
            wanted = [name for name, weight in self._loss_weights.items() if weight]
            terms = loss_terms(backbone, self.forward(batch), batch.pulse, wanted)
        else:
            raise InputError("Videos without a pulse trace are learnt from POS. Set --model.pos_weight above 0.")
        loss = torch.stack([self._loss_weights[name] * term.mean() for name, term in terms.items()]).sum()
        for name, term in (terms | {"loss": loss}).items():
            self.log(f"train/{name}", term.mean(), prog_bar=name == "loss", batch_size=len(batch.pulse), sync_dist=True)
        return loss

    def validation_step(self, batch: Sample, index: int) -> dict[str, Pixels]:
        prediction = self.forward(batch)
        wave = prediction.wave
        if self.network_config.formulas == "paper":
            wave = (wave - wave.mean()).cumsum(dim=1)
        bvp, pos, contact = (row[0].cpu().double().numpy() for row in (wave, batch.baseline, batch.pulse[:, :-1]))
        scores: dict[str, float] = {}
        if contact.any():
            scores["pearson"] = float(loss_terms(self.network.backbone, prediction, batch.pulse, [])["pearson"])
            for suffix, signal in zip(_METRIC_SUFFIXES.values(), (bvp, pos), strict=True):
                comparison = compare(signal, contact)
                scores |= {f"mae{suffix}": abs(comparison.error_bpm), f"snr{suffix}": comparison.snr_db}
        else:
            scores["distance_from_pos"] = abs(compare(bvp, pos).error_bpm)
        weight = validation_weight(self.trainer, index)
        for name, score in scores.items():
            self.log(f"val/{name}", score, prog_bar=name == "mae", batch_size=weight, sync_dist=True)
        faces = prediction.faces[0, np.linspace(0, len(bvp), 4).astype(int).tolist()]
        return {"picture": validation_image(faces.movedim(1, -1).cpu().numpy(), bvp, pos, contact)}

    def on_validation_epoch_end(self) -> None:
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        # Generated faces must not choose among weights that learn from real ones.
        if self._epochs and not self.trainer.sanity_checking and type(data.train) is type(data.validation):
            scores = {name: float(score) for name, score in self.trainer.callback_metrics.items() if "val/" in name}
            if scores.get("val/pearson", math.nan) < self._best.get("scores", {}).get("val/pearson", math.inf):
                weights = copy.deepcopy(self.network.backbone.state_dict())
                self._best = {"step": self.global_step, "scores": scores, "weights": dict(weights)}

    def configure_optimizers(self) -> Optimizer:
        if self._muon:
            return MuonAdamW(self.network, self._guard.config.lr, min_side=8)
        return build_adamw(self.network, self._guard.config)

    def configure_callbacks(self) -> Callback:
        return self._guard

    def export(self, path: str | Path) -> None:
        """Write the weights file that `rppg.measure` reads. Only the first rank writes."""
        if self.global_rank == 0:
            backbone = self.network.backbone
            save_network(
                backbone.config, self._best.get("weights") or backbone.state_dict(), self._trained_on, Path(path)
            )

    def conclude(self, scores: Mapping[str, float]) -> Outcome:
        """Return the table of validation scores that `vision.fit` prints at the end."""
        scores = self._best.get("scores", scores)
        remarks = [f"Kept the weights of step {self._best['step']}, which validate best."] if self._best else []
        if "val/mae" in scores:
            rows = [
                [label, f"{scores[f'val/mae{suffix}']:.2f}", f"{scores[f'val/snr{suffix}']:.2f}"]
                for label, suffix in _METRIC_SUFFIXES.items()
            ]
            return Outcome([["On validation clips", "MAE (bpm)", "SNR (dB)"], *rows], remarks=remarks, metrics=scores)
        if not scores:
            return Outcome(())
        distance = f"{scores['val/distance_from_pos']:.2f}"
        return Outcome([["Without labels", "MAE (bpm)"], ["Network against POS", distance]])


def _initial_backbone(config: NetworkConfig, weights: str | None, dropout: float) -> tuple[Backbone, set[str]]:
    """Return the backbone to train, and the fingerprints of the videos that it has already learnt from."""
    if weights is None:
        return build_backbone(config, dropout), set()
    file = find_weights(weights, shipped=SHIPPED_WEIGHTS if config.backbone == "beamformer" else SHIPPED_FACTORIZEPHYS)
    header = read_header(file) or Header()
    if header.config.backbone != config.backbone:
        if config.backbone != "beamformer":
            raise InputError(f"{file} is for the backbone {header.config.backbone}. Set --model.weights to null.")
        config = header.config if config.warp == "mesh" else replace(config, backbone=header.config.backbone)
        logger.info("%s is for another backbone than the beamformer, so this trains %s.", file, config)
    if (config.warp, config.formulas) != (header.config.warp, header.config.formulas):
        learnt = f"the {header.config.warp} warp and the {header.config.formulas} formulas"
        logger.warning("%s learnt under %s, and may be a poor start for these settings.", file, learnt)
    backbone = build_backbone(config, dropout)
    stored = load_network(file).state_dict()  # The two sets of formulas differ in whether FSAM's offset is stored.
    backbone.load_state_dict({name: stored.get(name, tensor) for name, tensor in backbone.state_dict().items()})
    return backbone, set(header.trained_on)
