"""A new backbone is a class and a line in a table. It then trains, exports and measures."""

import sys

import pytest
import torch
from torch import nn

import rppg
from rppg.model.backbones import BACKBONES
from rppg.model.backbones.base import Backbone, build_backbone, frame_differences
from rppg.model.weights import load_network
from rppg.training import NetworkConfig, RppgModule
from tests.rppg.conftest import BPM
from vision import InputError
from vision.fit import main


class ColourMixer(Backbone):
    """Learns one mixture of red, green and blue, starting from minus green."""

    def __init__(self, config, dropout):
        super().__init__(config, dropout)
        self.mix = nn.Conv3d(3, 1, kernel_size=1, bias=False)
        nn.init.zeros_(self.mix.weight)
        nn.init.constant_(self.mix.weight[:, 1], -1)

    def features(self, frames, weights=None):
        return self.mix(frame_differences(frames, weights))

    def bvp(self, features):
        return features.mean(dim=(1, 3, 4)).cumsum(dim=1)


@pytest.fixture(autouse=True)
def _listed(monkeypatch):
    monkeypatch.setitem(BACKBONES, "mixer", f"{__name__}:ColourMixer")


def test_a_listed_backbone_trains_exports_and_measures(run, tmp_path, patch_video):
    flags = ("--model.network.backbone=mixer", "--trainer.max_steps=1", "--trainer.limit_val_batches=0")
    status, _, err = run(main, "rppg", "--preset=smoke", "--out", tmp_path, *flags)
    assert status == 0, err

    network = load_network(tmp_path / "weights.safetensors")
    assert isinstance(network, ColourMixer)
    assert network.mix.weight[0, 0] != 0
    assert rppg.measure(patch_video, region="full", weights=tmp_path).bpm == pytest.approx(BPM, abs=1)


def test_a_class_path_trains_and_its_weights_import_nothing_unasked(run, tmp_path, patch_video, monkeypatch):
    (tmp_path / "own_backbone.py").write_text(f"from {__name__} import ColourMixer\n")
    monkeypatch.syspath_prepend(tmp_path)
    flags = ("--model.network.backbone=own_backbone:ColourMixer", "--trainer.limit_val_batches=0")
    assert run(main, "rppg", "--preset=smoke", "--out", tmp_path / "run", *flags).status == 0

    del sys.modules["own_backbone"]
    with pytest.raises(InputError, match="set TRIFOCAL_BACKBONES=own_backbone:ColourMixer"):
        rppg.measure(patch_video, region="full", weights=tmp_path / "run")
    assert "own_backbone" not in sys.modules
    monkeypatch.setenv("TRIFOCAL_BACKBONES", "own_backbone:ColourMixer")
    assert rppg.measure(patch_video, region="full", weights=tmp_path / "run").bpm == pytest.approx(BPM, abs=1)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("resnet", "must be one of"), ("no_such.module:Net", "cannot be imported"), ("torch.nn:Linear", "not a subclass")],
)
def test_an_unknown_backbone_is_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        RppgModule(NetworkConfig(backbone=name))


def test_weights_of_another_backbone_are_refused():
    with pytest.raises(InputError, match="is for the backbone factorizephys"):
        RppgModule(NetworkConfig(backbone="mixer"), weights="shipped")


def test_physnet_has_the_published_size_and_takes_any_length():
    network = build_backbone(NetworkConfig(backbone="physnet"))
    assert sum(parameter.numel() for parameter in network.parameters()) == 768_577
    assert [network(torch.rand(2, 3, count, 72, 72)).shape for count in (9, 11)] == [(2, 8), (2, 10)]
