"""Training on many captures: a folder of them, or a mixture of data sets."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path

from fsm.training.capture_samples import FrameLoader, ManyCaptures
from fsm.training.samples import Sample, SampleMaker
from fsm.training.weighted_samples import WeightedSets
from vision.core.errors import InputError, name_some
from vision.data.captures.discovery import find_in_set
from vision.data.captures.mixture import DataSet, read_mixture
from vision.data.captures.record import CaptureSource
from vision.data.splits import Splits, evenly_spaced, split_data_set, split_scenes
from vision.sfm.pose_check import check_poses
from vision.training.sampling import Samples

logger = logging.getLogger(__name__)
_POSE_CHECKS = 3
DataSplits = tuple[Samples[Sample], Samples[Sample], str]  # Training, validation, and a description of both


def folder_samples(
    sources: Sequence[CaptureSource], root: Path, repeats: dict[str, int], maker: SampleMaker, validation_samples: int
) -> DataSplits:
    """Visit each capture below `root` as often in an epoch as `repeats` says of the folder that it is in."""
    factors = {_name_key(name): factor for name, factor in repeats.items()}
    data_sets = {source: _name_key(Path(os.path.relpath(source.path, root)).parts[0]) for source in sources}
    absent = _absent_names(repeats, set(data_sets.values()))
    if absent:
        logger.warning("%s has no captures in folders named %s, which data.repeats lists.", root, name_some(absent, 9))
    train, val, test = split_scenes([source for source in sources if factors.get(data_sets[source], 1)], root)
    description = _describe(root, Splits(train, val, test))
    _check_some_poses(train)
    repeated = [source for source in train for _ in range(factors.get(data_sets[source], 1))]
    held_out = ManyCaptures(FrameLoader(replace(maker, training=False)), evenly_spaced(val, validation_samples))
    return ManyCaptures(FrameLoader(maker), repeated), held_out, description


def mixture_samples(
    path: Path, format: str | None, repeats: dict[str, int], maker: SampleMaker, validation_samples: int
) -> DataSplits:
    """Sample the sets of a mixture by their weights, or by `repeats` if they have none."""
    data_sets = read_mixture(path)
    is_weighted = any(data_set.weight for data_set in data_sets if data_set.is_trained_on)
    if is_weighted and repeats:
        logger.warning("%s has weights, so data.repeats is not used.", path)
        repeats = {}
    absent = _absent_names(repeats, {_name_key(data_set.name) for data_set in data_sets})
    if absent:
        logger.warning("%s has no sets named %s, which data.repeats lists.", path, name_some(absent, 9))
    named_factors = {_name_key(name): factor for name, factor in repeats.items()}
    factors = {data_set: named_factors.get(_name_key(data_set.name), 1) for data_set in data_sets}
    splits = _split_sets([data_set for data_set in data_sets if factors[data_set]], path, format)
    description = _describe(path, Splits(*(list(chain(*parts)) for parts in zip(*splits.values(), strict=True))))

    loader = FrameLoader(maker)
    training = {data_set: split.train for data_set, split in splits.items() if split.train}
    weights = [data_set.weight or factors[data_set] * len(sources) for data_set, sources in training.items()]
    weighted = WeightedSets([ManyCaptures(loader, sources) for sources in training.values()], weights)
    for (data_set, sources), share in zip(training.items(), weighted.shares, strict=True):
        logger.info("%s gives %.3g%% of the samples, from %d captures.", data_set.name, 100 * share, len(sources))
        _check_some_poses(sources)
    val = _equal_shares([split.val for split in splits.values()], validation_samples)
    return weighted, ManyCaptures(FrameLoader(replace(maker, training=False)), val), description


def _split_sets(data_sets: Sequence[DataSet], path: Path, format: str | None) -> dict[DataSet, Splits[CaptureSource]]:
    """Find and split each set of the mixture `path`. A capture in two could be both trained on and held out."""
    splits = {}
    seen: set[str] = set()
    for data_set in data_sets:
        sources = find_in_set(data_set, path, format)
        files = {os.path.abspath(source.path) for source in sources}  # noqa: PTH100 (it also removes "..")
        if files & seen:
            raise InputError(f"{path}: {min(files & seen)} is in two sets, one of them {data_set.name}. Remove one.")
        seen |= files
        splits[data_set] = split_data_set(sources, data_set)
        if data_set.is_trained_on and not splits[data_set].train:
            logger.warning("%s: set %s has only validation and test captures.", path, data_set.name)
    if not splits:
        raise InputError(f"data.repeats leaves out every set of {path}.")
    return splits


def _equal_shares(sets: Sequence[Sequence[CaptureSource]], count: int) -> list[CaptureSource]:
    """Take `count` evenly spaced captures, as nearly the same number from each set as their sizes allow."""
    turns = zip_longest(*([index] * min(count, len(sources)) for index, sources in enumerate(sets)))
    counts = Counter([index for index in chain(*turns) if index is not None][:count])
    return [source for index, taken in counts.items() for source in evenly_spaced(sets[index], taken)]


def _describe(root: Path, splits: Splits[CaptureSource]) -> str:
    """Count the captures of each split in a phrase, and refuse data that cannot be both trained and validated on."""
    train, val, test = map(len, splits)
    if not train or not val:
        raise InputError(f"{root} has {train} captures to train on and {val} to validate on. It needs both.")
    return f"{root} ({train} captures; {val} more for validation and {test} for testing)"


def _check_some_poses(sources: Sequence[CaptureSource]) -> None:
    for source in evenly_spaced(sources, _POSE_CHECKS):
        with suppress(InputError):  # An unreadable capture is named when it is sampled.
            check = check_poses(source.load())
            if check.consistent is False:
                logger.warning("%s: %s", source.path, check.warnings[0])


def _absent_names(repeats: dict[str, int], present: set[str]) -> list[str]:
    """List the names that `repeats` asks for and whose keys are not `present`."""
    return [name for name, factor in repeats.items() if factor and _name_key(name) not in present]


def _name_key(name: str) -> str:
    """Drop case and punctuation, so that `Ego-Exo4D` and `egoexo4d` name the same data set."""
    return "".join(filter(str.isalnum, name)).casefold()
