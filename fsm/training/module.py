"""The LightningModule: it joins batch, loss, optimiser and logging."""

from collections.abc import Mapping
from pathlib import Path

import torch
import torch.nn.functional as F
from einops import rearrange
from pytorch_lightning import Callback, LightningModule
from torch import Tensor
from torch.optim import Optimizer

from fsm.coordinates import nearest_view
from fsm.metrics import Lpips, psnr, ssim
from fsm.model.config import NetworkConfig
from fsm.network import Network, load_weights, save_weights
from fsm.pixels import to_pixels
from fsm.training.samples import Sample
from vision.errors import InputError
from vision.io.images import Pixels
from vision.training.datamodule import validation_weight
from vision.training.optimization import GuardedSchedule, OptimizerConfig, build_adamw


class FsmModule(LightningModule):
    """Fast Spatial Memory, trained on target views with MSE + lpips_weight × LPIPS.

    Args:
        network: The architecture.
        optimizer: The optimiser, its schedule and the bad-step guard.
        weights: A run folder or weights file to start from. Its tensors must fit the architecture.
        lpips_weight: The paper uses 0.5. Above 0, VGG16's weights are downloaded once.
        mse_only_steps: LPIPS is off for this many first steps.
        activation_checkpointing: Recompute each block in the backward pass, to save memory.
    """

    picture_caption = "Held-out views. Top: the nearest input view. Middle: the model's render. Bottom: the truth."

    def __init__(
        self,
        network: NetworkConfig = NetworkConfig(),
        *,
        optimizer: OptimizerConfig = OptimizerConfig(),
        weights: str | None = None,
        lpips_weight: float = 0.0,
        mse_only_steps: int = 0,
        activation_checkpointing: bool = False,
    ) -> None:
        super().__init__()
        if not lpips_weight >= 0:
            raise InputError(f"lpips_weight must not be negative, and is {lpips_weight}.")
        self.network_config, self._optimizer_config = network, optimizer
        self._lpips_weight, self._mse_only_steps = lpips_weight, mse_only_steps
        self._lpips: Lpips | None = None
        self.network = Network(network)
        self.network.backbone.activation_checkpointing = activation_checkpointing
        if weights is not None:
            self.network.start_from(load_weights(weights), weights)

    def prepare_data(self) -> None:
        if self._lpips_weight:
            self._lpips = Lpips()  # One process on each node downloads, before the others look.

    def setup(self, stage: str) -> None:
        if self._lpips_weight and self._lpips is None:
            self._lpips = Lpips()

    def training_step(self, batch: Sample, _: int) -> Tensor:
        images, truths = (
            self.network(batch.inputs, batch.targets.cameras).images.flatten(0, 1),
            batch.targets.images.flatten(0, 1),
        )
        loss = F.mse_loss(images.float(), truths)
        if self._lpips is not None and self.global_step >= self._mse_only_steps:
            loss = loss + self._lpips_weight * self._lpips(images, truths).mean()
        self.log("train/loss", loss, prog_bar=True, batch_size=len(batch.inputs.images))
        return loss

    def validation_step(self, batch: Sample, index: int) -> dict[str, Pixels]:
        rendered = self.network(batch.inputs, batch.targets.cameras).images.flatten(0, 1).float()
        copied, truths = copy_nearest(batch), batch.targets.images.flatten(0, 1)
        weight = validation_weight(self.trainer, index)
        for name, metric in (("val/psnr", psnr), ("val/ssim", ssim)):
            for key, images in ((name, rendered), (f"{name}_baseline", copied)):
                self.log(
                    key, metric(images, truths).mean(), prog_bar=key == "val/psnr", batch_size=weight, sync_dist=True
                )
        shown = torch.stack([copied, rendered, truths])[:, :2]
        return {"picture": to_pixels(rearrange(shown, "row view c h w -> c (row h) (view w)"))}

    def configure_optimizers(self) -> Optimizer:
        return build_adamw(self.network, self._optimizer_config)

    def configure_callbacks(self) -> Callback:
        return GuardedSchedule(self._optimizer_config)

    def export(self, path: str | Path) -> None:
        """Write the weights file that `fsm.reconstruct` reads."""
        save_weights(self.network, Path(path))

    def score_table(self, scores: Mapping[str, float]) -> list[list[str]]:
        rows = [
            [label, f"{scores[f'val/psnr{ending}']:.2f}", f"{scores[f'val/ssim{ending}']:.3f}"]
            for label, ending in (("FSM", ""), ("Copy the nearest view", "_baseline"))
        ]
        return [["On validation views", "PSNR (dB)", "SSIM"], *rows]


def copy_nearest(batch: Sample) -> Tensor:
    """The trivial baseline: for each target of each sample, the input view most like it."""
    copies = []
    for index, dynamic in enumerate(torch.as_tensor(batch.dynamic).tolist()):
        inputs, targets = batch.inputs.at(index), batch.targets.cameras.at(index)
        nearest = [
            nearest_view(targets.at(view), inputs.cameras, dynamic=dynamic) for view in range(len(targets.times))
        ]
        copies.append(inputs.images[nearest])
    return torch.cat(copies)
