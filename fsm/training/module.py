"""FSM's LightningModule, which joins batch, loss, optimiser and logging."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import torch
from einops import rearrange
from pytorch_lightning import Callback, LightningModule
from torch import Tensor
from torch.optim import Optimizer

from fsm.evaluation.baselines import copy_nearest, plane_sweep
from fsm.evaluation.metrics import Lpips, has_scored_pixels, psnr, ssim
from fsm.model.config import NetworkConfig
from fsm.model.decoders.base import Encoding, Sources
from fsm.model.decoders.guided.table_writing import write_views
from fsm.model.lacet.backbone import Memory
from fsm.model.lacet.fast_weights import FastWeights, LayerState
from fsm.model.network import Network
from fsm.model.weights import load_weights, save_weights
from fsm.training.samples import Sample
from fsm.training.vgg import VggDistance
from vision.core.errors import InputError
from vision.core.settings import require_one_of
from vision.io.images import Pixels
from vision.io.pixels import to_pixels
from vision.training.callbacks import Outcome
from vision.training.datamodule import validation_weight
from vision.training.muon import MuonAdamW
from vision.training.optimization import GuardedSchedule, OptimizerConfig, build_adamw
from vision.training.sharding import gather_state_dict, shard

_VGG_WEIGHT = 0.5
_TABLE_SIZES = 4
_TABLE_MODULES = {"table": ("decoder.table_readout.",), "table-blend": ("decoder.table_",)}
_LABELS = {"": "FSM", "_baseline_plain_sweep": "Plane-sweep baseline", "_baseline": "Copy the nearest view"}


class FsmModule(LightningModule):
    """Fast Spatial Memory, trained on target views with its decoder's own loss and an optional perceptual term.

    Args:
        network: The architecture.
        optimizer: The optimiser, its schedule and the bad-step guard.
        muon: Update matrices and kernels with Muon, and only the rest with AdamW. The paper uses AdamW alone.
        weights: A run folder or weights file to start from, or `shipped` for those that come with the package. Its
            tensors must fit the architecture.
        lpips_weight: The paper uses 0.5 for LVSM. Above 0, VGG16's weights are downloaded once.
        vgg19: The path of MatConvNet's `imagenet-vgg-verydeep-19.mat`, for the paper's perceptual term for LRM.
        mse_only_steps: Perceptual terms are off for this many first steps.
        distance_steps: For this many first steps, the LRM decoder learns only how far away to put its Gaussians.
        activation_checkpointing: Recompute each block in the backward pass, to save memory.
        trains: What learns. Either the network without its ray table, or the table's readout from the memory alone,
            or that and its blend with the kept source views. The last two need `network.guided.table_slots`.
    """

    picture_caption = "Held-out views. Top: the nearest input view. Middle: the model's render. Bottom: the truth."

    def __init__(
        self,
        network: NetworkConfig = NetworkConfig(),
        *,
        optimizer: OptimizerConfig = OptimizerConfig(),
        muon: bool = False,
        weights: str | None = None,
        lpips_weight: float = 0.0,
        vgg19: str | None = None,
        mse_only_steps: int = 0,
        distance_steps: int = 0,
        activation_checkpointing: bool = False,
        trains: Literal["network", "table", "table-blend"] = "network",
    ) -> None:
        super().__init__()
        if not lpips_weight >= 0:
            raise InputError(f"lpips_weight must not be negative, and is {lpips_weight}.")
        self.network_config = network
        self._guard = GuardedSchedule(optimizer)
        self._muon = muon
        self._lpips_weight = lpips_weight
        self._mse_only_steps = mse_only_steps
        self._distance_steps = distance_steps
        self._lpips: Lpips | None = None
        self._vgg = VggDistance(Path(vgg19).expanduser()) if vgg19 else None
        self._trains = trains
        self.network = Network(network)
        _freeze_all_but(self.network, trains)
        self.network.backbone.activation_checkpointing = activation_checkpointing
        if weights is not None:
            self.network.start_from(load_weights(weights), weights)

    def prepare_data(self) -> None:
        if self._lpips_weight:
            self._lpips = Lpips()  # One process on each node downloads, before the others look.

    def setup(self, stage: str) -> None:
        if self._lpips_weight and self._lpips is None:
            self._lpips = Lpips()

    def configure_model(self) -> None:
        if self._muon and self.device_mesh is not None:
            raise InputError("Muon needs whole matrices. Set model.muon to false, or trainer.strategy to ddp.")
        shard(self)

    def training_step(self, batch: Sample, _: int) -> Tensor:
        encoding = self.network.encode(batch.inputs)
        loss = None
        if self.global_step < self._distance_steps:
            loss = self.network.decoder.warmup_loss(encoding, batch.inputs)
        if loss is None:
            loss = self._rendering_loss(encoding, batch)
        self.log("train/loss", loss, prog_bar=True, batch_size=len(batch.inputs.images), sync_dist=True)
        return loss

    def _rendering_loss(self, encoding: Encoding, batch: Sample) -> Tensor:
        encoding, source_views = self._decoder_inputs(encoding, batch)
        if self.network.decoder.uses_source_views:
            encoding = encoding._replace(memory=self._drop_memory(encoding.memory, torch.as_tensor(batch.blank_memory)))
        rendering = self.network.render(encoding, batch.targets.cameras, batch.targets.size_hw, source_views)
        images = rendering.images.flatten(0, 1).float()
        truths = batch.targets.images.flatten(0, 1)
        visible = batch.scored_pixels()
        if visible is not None:  # Where the truth is the render itself, a loss has nothing to correct.
            truths = torch.where(visible, truths, images.detach())
        loss = self.network.decoder.loss(rendering, truths.view_as(batch.targets.images), batch.inverse_depths)
        for weight, distance in ((self._lpips_weight, self._lpips), (_VGG_WEIGHT, self._vgg)):
            if distance is not None and self.global_step >= self._mse_only_steps:
                loss = loss + weight * distance(images, truths).mean()
        return loss

    def _decoder_inputs(self, encoding: Encoding, batch: Sample) -> tuple[Encoding, Sources]:
        """Return the encoding with any ray tables, and the source views that the decoder may read."""
        if self._trains == "network":
            return encoding, batch.source_views() if self.network.decoder.uses_source_views else ()
        # A smaller table collides as often as a full-sized one that holds a longer video than any sample.
        shrinking = 2 ** (self.global_step % _TABLE_SIZES) if self.training else 1
        slots = max(1, self.network_config.guided.table_slots // shrinking)
        encoding = encoding._replace(tables=[write_views(views, slots) for views in batch.all_views()])
        return encoding, batch.source_views() if self._trains == "table-blend" else ()

    def validation_step(self, batch: Sample, index: int) -> dict[str, Pixels]:
        source_views = batch.source_views()
        cameras = batch.targets.cameras
        size_hw = batch.targets.size_hw
        truths = batch.targets.images.flatten(0, 1)
        encoding, swept_views = self._decoder_inputs(self.network.encode(batch.inputs), batch)
        rendered = self.network.render(encoding, cameras, size_hw, swept_views).images.flatten(0, 1).float().clamp(0, 1)
        views = range(cameras.times.shape[1])
        targets = [(scene, cameras.at(sample).at(view)) for sample, scene in enumerate(source_views) for view in views]
        copied = torch.stack([copy_nearest(*target) for target in targets])
        images_by_suffix = {"": rendered, "_baseline": copied}
        if self.network.decoder.uses_source_views:
            with torch.autocast(self.device.type, enabled=False):
                swept = [plane_sweep(*target, size_hw) for target in targets]
            images_by_suffix["_baseline_plain_sweep"] = torch.stack(swept)
        visible = batch.scored_pixels()
        scored = torch.ones_like(truths[:, 0, 0, 0]).bool() if visible is None else has_scored_pixels(visible)
        weight = validation_weight(self.trainer, index) if scored.any() else 0
        for name, metric in (("psnr", psnr), ("ssim", ssim)):
            for suffix, images in images_by_suffix.items():
                key = f"val/{name}{suffix}"
                score = metric(images, truths, visible)[scored].sum() / scored.sum().clamp_min(1)
                self.log(key, score, prog_bar=key == "val/psnr", batch_size=weight, sync_dist=True)
        preview = torch.stack([copied, rendered, truths])[:, :2]
        return {"picture": to_pixels(rearrange(preview, "row view c h w -> c (row h) (view w)"))}

    def configure_optimizers(self) -> Optimizer:
        if self._muon:
            return MuonAdamW(self.network, self._guard.config.lr)
        return build_adamw(self.network, self._guard.config)

    def configure_callbacks(self) -> Callback:
        return self._guard

    def export(self, path: str | Path) -> None:
        """Write the weights file that `fsm.reconstruct` reads. Every rank calls it, and the first writes."""
        state = gather_state_dict(self, "network.")
        if self.global_rank == 0:
            save_weights(self.network, Path(path), state)

    def conclude(self, scores: Mapping[str, float]) -> Outcome:
        rows = [
            [label, f"{scores[f'val/psnr{suffix}']:.2f}", f"{scores[f'val/ssim{suffix}']:.3f}"]
            for suffix, label in _LABELS.items()
            if f"val/psnr{suffix}" in scores
        ]
        return Outcome([["On validation views", "PSNR (dB)", "SSIM"], *rows] if scores else ())

    def _drop_memory(self, memory: Memory, dropped: Tensor) -> Memory:
        """Reset the fast weights to their initial values, for the samples where `dropped` is true."""
        mask = dropped.repeat_interleave(self.network_config.memory_heads)[:, None, None]
        layers = []
        for blank, written in zip(self.network.backbone.initial_memory(len(dropped)), memory, strict=True):
            matrices = (torch.where(mask, *pair) for pair in zip(blank.weights, written.weights, strict=True))
            layers.append(LayerState(FastWeights(*matrices)))
        return tuple(layers)


def _freeze_all_but(network: Network, trains: str) -> None:
    """Freeze what gets no gradient, which distributed training would otherwise wait for."""
    require_one_of("trains", trains, ("network", *_TABLE_MODULES))
    for name, parameter in network.named_parameters():
        if trains == "network":
            parameter.requires_grad_(not name.startswith(_TABLE_MODULES["table-blend"]))
        else:
            parameter.requires_grad_(name.startswith(_TABLE_MODULES[trains]))
    if not any(parameter.requires_grad for parameter in network.parameters()):
        raise InputError("This network has no ray table to train. Use the guided decoder, with table_slots above 0.")
