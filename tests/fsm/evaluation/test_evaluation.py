from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import torch
import torchvision
from safetensors.torch import save_file
from torchmetrics.functional.image import (
    learned_perceptual_image_patch_similarity,
    peak_signal_noise_ratio,
    structural_similarity_index_measure,
)

from fsm.evaluation import metrics
from fsm.evaluation.neighbours import Neighbours
from fsm.evaluation.protocol import Protocol, choose_views
from tests import captures
from vision.data.captures import discovery
from vision.data.captures.record import Frame
from vision.data.splits import split_views


@pytest.mark.parametrize("plan", [None, {"input_index": [0, 2, 3, 7], "target_index": [3, 5]}])
def test_no_target_is_an_input_or_trained_on(plan, truth, tmp_path):
    captures.edit_json(captures.video_manifest(truth, tmp_path), lambda content: content.update(index_plan=plan))
    capture = discovery.load_capture(tmp_path)
    inputs, targets = choose_views(capture, Protocol())
    times = [[frame.time for frame in frames] for frames in (inputs, targets)]
    assert times == ([[0, 2, 7], [3, 5]] if plan else [[0, 1, 2, 3, 5, 6, 7], [4]])
    assert not set(targets) & set(split_views(capture.frames).train)


def test_metrics_agree_with_torchmetrics():
    truths = torch.rand(2, 3, 40, 40)
    images = (truths + torch.tensor([0.02, 0.2]).view(2, 1, 1, 1) * torch.randn_like(truths)).clamp(0, 1)
    torch.testing.assert_close(
        metrics.psnr(images, truths), peak_signal_noise_ratio(images, truths, 1.0, reduction="none", dim=(1, 2, 3))
    )
    _, full = structural_similarity_index_measure(images, truths, data_range=1.0, return_full_image=True)
    torch.testing.assert_close(
        metrics.ssim(images, truths), full[..., 5:-5, 5:-5].mean(dim=(1, 2, 3)), atol=1e-4, rtol=0
    )


def test_psnr_is_scored_for_each_image_and_capped():
    # An error of 0.1 everywhere is an MSE of 0.01, which is 20 dB. No error at all would be infinite.
    truths = torch.full((2, 3, 4, 4), 0.5)
    images = truths + torch.tensor([0.1, 0]).view(2, 1, 1, 1)
    assert metrics.psnr(images, truths).tolist() == pytest.approx([20, 100], abs=1e-3)


def test_lpips_and_its_gradient_agree_with_torchmetrics(random_vgg16, monkeypatch):
    monkeypatch.setattr(torchvision.models, "vgg16", lambda **_: SimpleNamespace(features=random_vgg16))
    truths = torch.rand(2, 3, 16, 24)
    images = torch.lerp(truths, torch.rand_like(truths), 0.5).requires_grad_()
    lpips = metrics.Lpips(download=False)
    ours = lpips(images, truths)
    theirs = learned_perceptual_image_patch_similarity(images, truths, "vgg", "none", normalize=True)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(distances.sum(), images) for distances in (ours, theirs)))
    torch.testing.assert_close(lpips(images, truths[:1]), lpips(images, truths[[0, 0]]))


def test_lpips_is_the_same_from_the_hub_as_from_torchvision(random_vgg16, no_vgg16, tmp_path, monkeypatch):
    pair = torch.rand(2, 1, 3, 16, 16)
    expected = metrics.Lpips(download=False)(*pair)
    no_vgg16.unlink()
    save_file(random_vgg16.state_dict(prefix="features."), tmp_path / "model.safetensors")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda _, name: str(tmp_path / name))
    assert metrics.Lpips()(*pair) == expected > 0


def frame_at(place, time):
    pose = np.eye(4)
    pose[0, 3] = place
    return Frame(f"{place}@{time}", None, (1, 1), (1, 1, 0.5, 0.5), pose, time)


def test_ties_in_place_go_by_time_and_ties_in_time_by_place():
    inputs = [frame_at(place, time) for place, time in [(0, 0), (0, 3), (9, 5), (4, 5), (1, 4)]]
    nearest = Neighbours(inputs, dynamic=True).nearest(frame_at(0, 5))
    assert {rule: frame.name for rule, frame in nearest.items()} == {"place": "0@3", "time": "4@5", "both": "1@4"}


@pytest.mark.parametrize(
    ("views", "target", "between"),
    [
        pytest.param([(0, 0), (1, 1), (3, 3)], (2, 2), True, id="on the path"),
        pytest.param([(0, 0), (0, 1), (0, 3)], (0, 2), True, id="one fixed camera"),
        pytest.param([(0, 0), (1, 1), (3, 3)], (4, 4), False, id="after the end"),
        pytest.param([(0, 0), (1, 1), (2, 2), (3, 3)], (20, 2), False, id="beside the path"),
        pytest.param([(0, 0), (9, 1), (-9, 3)], (1, 2), False, id="a camera that jumps"),
        pytest.param([(0, 0), (2, 0), (0, 2), (2, 2)], (1, 1), False, id="a rig at an unseen time"),
    ],
)
def test_interpolation_is_told_from_other_tests(views, target, between):
    neighbours = Neighbours([frame_at(*view) for view in views], dynamic=True)
    assert neighbours.is_between_frames(frame_at(*target)) == between
