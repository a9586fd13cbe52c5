"""The guided decoder's stages in order: source selection, memory readout, coarse sweep, fine sweep and blend.

A scene that has dropped source views also reads its ray table, and one that has kept none is drawn by the memory alone.
"""

import math

import torch
from torch import Tensor

from fsm.model.config import NetworkConfig
from fsm.model.decoders.base import Decoder, Encoding, Rendering, Sources
from fsm.model.decoders.guided import source_batch
from fsm.model.decoders.guided.blend import Blend
from fsm.model.decoders.guided.coarse_sweep import CoarseSweep
from fsm.model.decoders.guided.detail import lost_detail
from fsm.model.decoders.guided.fine_sweep import FineSweep
from fsm.model.decoders.guided.layers import COARSE_STRIDE
from fsm.model.decoders.guided.loss import Stages, depth_loss, image_loss, memory_loss
from fsm.model.decoders.guided.memory_readout import MemoryReadout, Readout
from fsm.model.decoders.guided.motion import motion_compensated_positions
from fsm.model.decoders.guided.table_blend import TableBlend, source_support
from fsm.model.decoders.guided.table_readout import TablePicture, TableReadout
from fsm.model.decoders.guided.table_writing import write_views
from fsm.model.decoders.guided.warping import source_positions
from fsm.model.decoders.source_views import SourceViews
from fsm.model.lacet.backbone import Backbone
from fsm.model.ray_table.table import RayTable
from fsm.model.views import Cameras, Size, round_up
from vision.io.pixels import resize

_SIDE_MULTIPLE = 16
_FULL_SIZE_ABOVE = 0.8  # Source views are not shrunk by a scale above this.
_MAX_AREA_RATIO = 2.25
"""The stages take up to this many times the pixels that they were trained on. A larger view gets its geometry at that
size, and its fine detail straight from the source views, so that time and memory grow only slowly with it."""


class GuidedDecoder(Decoder):
    """Renders a novel view and its depth by warping and blending a few source views."""

    uses_source_views = True
    predicts_depth = True

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__(config)
        self.recall = MemoryReadout(config)
        self.coarse = CoarseSweep(config.guided.planes)
        self.fine = FineSweep()
        self.blend = Blend(config.guided.sources)
        if config.guided.table_slots:
            self.table_readout = TableReadout()
            self.table_blend = TableBlend()

    @classmethod
    def training_resolution(cls, config: NetworkConfig) -> int:
        return config.guided.resolution

    @classmethod
    def working_size(cls, size_hw: Size, config: NetworkConfig) -> Size:
        scale = min(1.0, config.guided.resolution * math.sqrt(_MAX_AREA_RATIO / math.prod(size_hw)))
        return max(1, round(size_hw[0] * scale)), max(1, round(size_hw[1] * scale))

    def write_table(self, views: SourceViews, earlier: RayTable | None = None, first_new: int = 0) -> RayTable | None:
        slots = self.config.guided.table_slots
        return write_views(views, slots, earlier, first_new) if slots else None

    def loss(self, rendering: Rendering, true_images: Tensor, true_inverse_depths: Tensor) -> Tensor:
        images = rendering.images.flatten(0, 1).float()
        if rendering.intermediates is None:
            return memory_loss(images, true_images.flatten(0, 1))
        loss = image_loss(images, rendering.intermediates, true_images.flatten(0, 1))
        return loss + depth_loss(rendering.intermediates, true_inverse_depths.flatten(0, 1))

    def forward(
        self, backbone: Backbone, encoding: Encoding, targets: Cameras, size_hw: Size, source_views: Sources
    ) -> Rendering:
        if not source_views:
            return self._memory_alone(backbone, encoding, targets, size_hw)
        batch, count = targets.times.shape
        height, width = self.working_size(size_hw, self.config)
        padded_hw = round_up(height, _SIDE_MULTIPLE), round_up(width, _SIDE_MULTIPLE)
        source_hw = _source_size(source_views[0], targets, height / size_hw[0])
        full_source_hw = _source_size(source_views[0], targets, 1)
        targets = targets.resized(size_hw, (height, width))
        flat_targets = Cameras(*(field.flatten(0, 1) for field in targets))

        scenes = [scene for scene in source_views for _ in range(count)]
        sources = source_batch.select_sources(scenes, flat_targets, padded_hw, source_hw, self.config.guided)
        memory_scale = min(1.0, self.config.resolution / min(source_hw))
        readout = self.recall(backbone, encoding.memory, targets, padded_hw, memory_scale)
        far, near = sources.sweep_range[..., None, None, None].unbind(1)
        table = self._read_tables(encoding, targets, padded_hw, readout) if encoding.tables else None
        table_disparity = None if table is None else ((table.inverse_depth - far) / (near - far)).clamp(0, 1)
        coarse = self.coarse(sources, readout, table_disparity)
        fine = self.fine(sources, coarse.log_probs)
        positions = source_positions(sources.matrices, fine.disparity)
        if any(scene.dynamic for scene in source_views):
            pair = source_batch.bracketing_sources(sources, flat_targets, padded_hw)
            sources = source_batch.concatenate_sources(sources, pair)
            positions = torch.cat([positions, motion_compensated_positions(pair, coarse.disparity)], dim=1)
        images, view_weights = self.blend(sources, positions, readout, coarse, fine)
        if table is not None and table_disparity is not None:
            support = source_support(sources, positions, view_weights, fine, table_disparity)
            images, table_share = self.table_blend(images, table, support)
            view_weights = view_weights * (1 - table_share)

        images = resize(images[..., :height, :width], size_hw, "bicubic")
        disparity = resize(fine.disparity[..., :height, :width], size_hw)
        if full_source_hw != source_hw:
            positions = positions[:, :, :height, :width]
            view_weights = view_weights[..., :height, :width]
            images = images + lost_detail(sources, positions, view_weights, full_source_hw, size_hw)
        inverse_depths = torch.lerp(far, near, disparity)[:, 0]
        stages = Stages(sources, readout, coarse, fine, table and table.image)
        return Rendering(images.unflatten(0, (batch, count)), inverse_depths.unflatten(0, (batch, count)), stages)

    def _memory_alone(self, backbone: Backbone, encoding: Encoding, targets: Cameras, size_hw: Size) -> Rendering:
        shape = targets.times.shape
        working_hw = self.working_size(size_hw, self.config)
        working_hw = round_up(working_hw[0], COARSE_STRIDE), round_up(working_hw[1], COARSE_STRIDE)
        targets = targets.resized(size_hw, working_hw)
        memory_scale = min(1.0, self.config.resolution / min(working_hw))
        readout = self.recall(backbone, encoding.memory, targets, working_hw, memory_scale)
        if not encoding.tables:
            return Rendering(resize(readout.image, size_hw, "bicubic").unflatten(0, shape))
        table = self._read_tables(encoding, targets, working_hw, readout)
        inverse_depths = resize(table.inverse_depth, size_hw)[:, 0]
        return Rendering(
            resize(table.image, size_hw, "bicubic").unflatten(0, shape), inverse_depths.unflatten(0, shape)
        )

    def _read_tables(self, encoding: Encoding, targets: Cameras, size_hw: Size, readout: Readout) -> TablePicture:
        blocks_images = readout.image.unflatten(0, targets.times.shape)
        rows = enumerate(zip(encoding.tables, blocks_images, strict=True))
        pictures = [self.table_readout(table, targets.at(sample), size_hw, image) for sample, (table, image) in rows]
        return TablePicture(*map(torch.cat, zip(*pictures, strict=True)))


def _source_size(scene: SourceViews, targets: Cameras, target_scale: float) -> Size:
    """Return the size at which the sources are about as sharp as the scaled targets, so that warping does not alias."""
    zoom = float(targets.intrinsics_px[..., 0].max() / scene.cameras.intrinsics_px[:, 0].median())
    # In eighths of an octave, so that a path with one focal length needs one size and the loader's cache serves it.
    scale = 2 ** (round(8 * math.log2(target_scale * zoom)) / 8)
    height, width = (max(2, side if scale > _FULL_SIZE_ABOVE else round(side * scale)) for side in scene.size_hw)
    return height, width
