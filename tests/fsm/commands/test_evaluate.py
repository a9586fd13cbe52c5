import inspect
import json

import numpy as np
import pytest
from PIL import Image

import fsm
from fsm.__main__ import main
from fsm.evaluation.protocol import Protocol
from tests import captures
from vision.io.images import read_image

pytestmark = pytest.mark.usefixtures("no_vgg16")
TIMES = 5


@pytest.fixture
def evaluate(run, weights):
    def call(*arguments):
        outcome = run(main, "evaluate", "--weights", weights, *arguments, "--json")
        assert outcome.status == 0, outcome.err
        return json.loads(outcome.out)

    return call


def psnr(image, truth):
    return -10 * np.log10(np.mean((image / 255 - truth / 255) ** 2))


def subject(time):
    return np.s_[18:30, 12 * time : 12 * time + 12]


def write_rig(truth, root, views=None):
    """Write what fixed cameras see as a magenta square crosses. `views` lists each frame's camera, time and split."""
    views = views or [(camera, time, None) for time in range(TIMES) for camera in range(3)]
    images = [truth.images[camera].copy() for camera, _, _ in views]
    for image, (_, time, _) in zip(images, views, strict=True):
        image[subject(time)] = (255, 0, 255)
    cameras, times, splits = zip(*views, strict=True)
    path = captures.manifest(captures.Truth(images, truth.poses[list(cameras)], truth.intrinsics), root, times)
    captures.edit_json(
        path, lambda content: [f.update(split=s) for f, s in zip(content["frames"], splits, strict=True)]
    )
    return images


def test_every_8th_frame_is_called_interpolation(evaluate, run, truth, weights, tmp_path):
    report = evaluate(captures.manifest(truth, tmp_path))
    (capture,) = report["captures"]
    assert capture["targets"] == ["images/view_004.png"]
    assert (capture["split"], capture["interpolation"]) == ("frames", True)
    assert min(abs(report["copy_nearest"]["psnr"] - psnr(truth.images[n], truth.images[4])) for n in (3, 5)) < 1e-3
    assert report["model"]["psnr"] < report["copy_nearest"]["psnr"]
    text = run(main, "evaluate", tmp_path, "--weights", weights, "--square").out
    assert all(words in text for words in ("copy", "48x48", "only interpolation", "Pass --lpips"))
    assert "moving" not in text


def test_a_rig_is_scored_on_a_whole_camera_and_on_its_moving_pixels(evaluate, truth, tmp_path):
    images = write_rig(truth, tmp_path / "rig")
    (capture,) = evaluate(tmp_path / "rig", "--pictures", tmp_path / "pictures")["captures"]
    assert capture["targets"] == [f"images/view_{index:03d}.png" for index in range(1, 3 * TIMES, 3)]
    assert (capture["split"], capture["interpolation"]) == ("cameras", False)
    assert (capture["moving_pixels"], capture["moving_targets"]) == ("median", TIMES)
    scores = []
    for time, expected in enumerate(images[1::3]):
        render, shown, dimmed = np.hsplit(read_image(tmp_path / f"pictures/000_{time:05d}.png"), 3)
        mask = (dimmed == shown).all(axis=2)
        assert (shown == expected).all()
        assert mask[subject(time)].all()
        assert mask.sum() <= 16 * 16  # The blur adds a rim of two pixels.
        scores.append(psnr(render[mask], shown[mask]))
    assert capture["model"]["moving_psnr"] == pytest.approx(np.mean(scores), abs=1e-3)
    assert evaluate(tmp_path / "rig", "--targets", 1)["model"]["moving_psnr"] == pytest.approx(scores[2], abs=1e-3)
    assert "moving_psnr" not in evaluate(tmp_path / "rig", "--static")["model"]


def test_each_baseline_is_the_best_copy_for_its_metric(evaluate, truth, tmp_path):
    # The first view has the targets' background, and only the view of their own time has their subject.
    views = [(0, 0, "train"), *((7, time, "train") for time in range(1, TIMES))]
    write_rig(truth, tmp_path, views + [(0, time, "test") for time in range(TIMES)])
    (capture,) = evaluate(tmp_path)["captures"]
    place, time = capture["copies"]["place"], capture["copies"]["time"]
    assert capture["copy_nearest"]["ssim"] == place["ssim"] > time["ssim"]
    assert capture["copy_nearest"]["moving_psnr"] == time["moving_psnr"] > place["moving_psnr"]
    assert (capture["split"], capture["interpolation"], capture["repeated_targets"]) == ("own", False, 1)


def test_a_moving_camera_needs_masks_for_the_moving_psnr(evaluate, run, truth, weights, tmp_path):
    images = write_rig(truth, tmp_path / "a", [(time, time, None) for time in range(TIMES)])
    (capture,) = evaluate(tmp_path / "a")["captures"]
    assert "moving_psnr" not in capture["model"]
    assert "No moving PSNR" in capture["notes"][-1]

    mask = np.zeros((48, 64), np.uint8)
    mask[subject(2)] = 255
    (tmp_path / "masks").mkdir()
    Image.fromarray(mask).save(tmp_path / "masks/view_002.png")
    report = evaluate(tmp_path / "a", "--motion-masks", tmp_path / "masks", "--pictures", tmp_path / "pictures")
    render = read_image(tmp_path / "pictures/000_00000.png")
    assert report["model"]["moving_psnr"] == pytest.approx(psnr(render[subject(2)], images[2][subject(2)]), abs=1e-3)

    write_rig(truth, tmp_path / "b")
    both = evaluate(tmp_path / "a", tmp_path / "b")
    assert both["model"]["moving_psnr"] == both["captures"][1]["model"]["moving_psnr"]
    assert (
        run(main, "evaluate", tmp_path / "a", tmp_path / "b", "--weights", weights).out.split("\n")[1].count(" - ") == 2
    )


@pytest.mark.parametrize("flags", [[], pytest.param(["--gaussians", "--steps", 3], marks=pytest.mark.slow)])
def test_the_scored_images_are_those_of_reconstruct_and_render(flags, run, truth, guided_weights, tmp_path):
    write_rig(truth, tmp_path / "a", [(view, view // 2, "test" if view == 3 else "train") for view in range(6)])
    flags = [tmp_path / "a", "--weights", guided_weights, *flags]
    cameras = captures.write_json(tmp_path / "c.json", [captures.camera_entries(truth)[3] | {"frame_time": 1}])
    assert run(main, "evaluate", *flags, "--pictures", tmp_path / "pictures").status == 0
    assert run(main, "reconstruct", *flags, "--out", tmp_path / "scene").status == 0
    assert run(main, "render", tmp_path / "scene", "--cameras", cameras, "--out", tmp_path / "render").status == 0
    scored = read_image(tmp_path / "pictures/000_00000.png")[:, :64]
    assert (scored == read_image(tmp_path / "render/00000.png")).all()
    assert Protocol().steps == inspect.signature(fsm.reconstruct).parameters["steps"].default


def test_without_vgg16_the_other_scores_come_with_the_reason(evaluate, no_vgg16, truth, tmp_path):
    capture = captures.manifest(truth, tmp_path)
    report = evaluate(capture, "--lpips")
    assert report["model"].keys() == {"psnr", "ssim"}
    assert all(words in report["warnings"][0] for words in ("LPIPS", "service not known", no_vgg16.name))
    no_vgg16.write_text("cut short")
    assert f"{no_vgg16} cannot be read" in evaluate(capture)["notes"][0]


@pytest.mark.usefixtures("random_vgg16")
def test_lpips_is_scored_once_vgg16_is_there(evaluate, truth, tmp_path):
    capture = captures.manifest(truth, tmp_path)
    report = evaluate(capture, "--size", 32)
    lowest = min(copy["lpips"] for copy in report["captures"][0]["copies"].values())
    assert 0 < report["copy_nearest"]["lpips"] == lowest < report["model"]["lpips"]
    assert "lpips" not in evaluate(capture, "--no-lpips")["model"]
    assert "under 16 pixels" in evaluate(capture, "--size", 16)["notes"][0]


def test_pictures_are_replaced_only_on_request(evaluate, run, truth, tmp_path):
    first, second = (captures.manifest(truth, tmp_path / name) for name in "ab")
    evaluate(first, second, "--pictures", tmp_path / "p")
    assert sorted(path.name for path in (tmp_path / "p").iterdir()) == ["000_00000.png", "001_00000.png"]
    assert "not empty" in run(main, "evaluate", first, "--pictures", tmp_path / "p").err
    evaluate(first, "--pictures", tmp_path / "p", "--overwrite")
    assert [path.name for path in (tmp_path / "p").iterdir()] == ["000_00000.png"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("evaluate a --steps 5", "--gaussians"),
        ("evaluate a b --motion-masks a", "masks of one capture"),
        ("evaluate a --motion-masks none", "none is not a folder"),
        ("evaluate a --motion-masks a --static", "static scene"),
        ("evaluate a --gaussians", "Gaussians start from depth"),
    ],
)
def test_bad_flags_exit_2_with_the_cause(arguments, cause, run, truth, weights, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        captures.manifest(truth, tmp_path / name)
    outcome = run(main, *arguments.split(), "--weights", weights)
    assert outcome.status == 2
    assert cause in outcome.err
