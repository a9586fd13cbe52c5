"""What FSM trains on: generated scenes, one capture, or a mixture of data sets."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fsm.evaluation.metrics import SSIM_WINDOW
from fsm.model.config import NetworkConfig
from fsm.model.decoders import decoder_class
from fsm.scene.encoding import most_common_size
from fsm.training.capture_samples import FrameLoader, HeldOutViews, OneCapture
from fsm.training.data_sets import DataSplits, folder_samples, mixture_samples
from fsm.training.generated_samples import GeneratedScenes
from fsm.training.samples import SampleMaker, ViewSampling
from vision.core.console import log_warnings
from vision.core.errors import InputError
from vision.data.captures.mixture import is_mixture
from vision.data.captures.record import Capture
from vision.data.splits import evenly_spaced, split_views
from vision.sfm.pose_check import check_poses
from vision.sfm.unposed import find_with_footage
from vision.training.datamodule import DataModule


def scene_data(
    network: NetworkConfig,
    *,
    path: str | None = None,
    format: str | None = None,
    repeats: dict[str, int] | None = None,
    views: ViewSampling = ViewSampling(),
    validation_samples: int = 32,
    batch_size: int = 4,
    num_workers: int = 0,
    seed: int = 0,
) -> DataModule:
    """Build the DataModule for FSM.

    Args:
        network: The network that the samples are for.
        path: One capture or video, which is split by view, or a folder of many captures or a mixture of data sets,
            which are split by scene. Without it, scenes are generated.
        format: Read captures in this format, not the detected one.
        repeats: How often an epoch visits each scene in a folder directly under path, by that folder's name.
            Folders that are not named count once, and 0 leaves one out. In a mixture that has no weights, it goes
            by the names of the sets.
        views: Which views make a sample.
        validation_samples: The most samples in one validation.
        batch_size: Samples in a batch, on each device.
        num_workers: Loader processes for each device; 0 loads in the training process.
        seed: Chooses the training samples.
    """
    if validation_samples < 1 or min((repeats or {}).values(), default=0) < 0:
        raise InputError("validation_samples must be at least 1, and repeats must not be negative.")
    decoder = decoder_class(network)
    side = decoder.training_resolution(network)
    maker = SampleMaker(views, (side, side), network.causal, decoder.uses_source_views, training=True)
    if path is None:
        held_out = GeneratedScenes(replace(maker, training=False), validation_samples)
        splits: DataSplits = GeneratedScenes(maker), held_out, "generated scenes"
    elif is_mixture(Path(path).expanduser()):
        splits = mixture_samples(Path(path).expanduser(), format, repeats or {}, maker, validation_samples)
    else:
        sources = find_with_footage(path, format, size=side)
        if len(sources) == 1:
            splits = _one_capture(sources[0].load(), maker, network, validation_samples)
        else:
            splits = folder_samples(sources, Path(path).expanduser(), repeats or {}, maker, validation_samples)
    train, val, description = splits
    return DataModule(train, val, description=description, batch_size=batch_size, num_workers=num_workers, seed=seed)


def _one_capture(capture: Capture, maker: SampleMaker, network: NetworkConfig, validation_samples: int) -> DataSplits:
    log_warnings((*capture.warnings, *check_poses(capture).warnings), __name__)
    train, val, test = split_views(capture.frames)
    if len(train) < 2 or not val:
        raise InputError(f"{capture.path} has too few frames to train on and hold some out. It needs at least 4.")
    # With one shape of image there is no need for square crops, and the network sees all that it will be given later.
    size_hw = decoder_class(network).working_size(most_common_size(train), network)
    if min(size_hw) < SSIM_WINDOW:
        cause = f"would be trained on at {size_hw[1]}x{size_hw[0]} pixels, and scores need {SSIM_WINDOW} a side"
        raise InputError(f"{capture.path} {cause}. Use larger or squarer images, or a higher resolution.")
    loader = FrameLoader(replace(maker, size_hw=size_hw))
    loader.find_sweep_ranges(train)
    validating = replace(loader, maker=replace(loader.maker, training=False))
    held_out = HeldOutViews(validating, train, evenly_spaced(val, validation_samples), capture.dynamic)
    for item in range(len(held_out)):  # So that a bad image is found now, and not after the training.
        held_out.draw(item, np.random.default_rng(item))
    description = f"{capture.path} ({len(train)} views; {len(val)} more for validation and {len(test)} for testing)"
    return OneCapture(loader, train, capture.dynamic), held_out, description
