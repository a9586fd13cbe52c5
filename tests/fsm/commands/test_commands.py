import json
import runpy
import subprocess
import sys

import av
import pytest
from PIL import Image

import fsm
from fsm import __main__ as command_line
from fsm.__main__ import main
from fsm.scene import camera_paths
from tests import captures
from tests.conftest import ROOT
from vision.data.captures import discovery


@pytest.fixture
def scene(run, truth, weights, tmp_path):
    capture = captures.manifest(truth, tmp_path / "capture")
    assert run(main, "reconstruct", capture, "--weights", weights, "--out", tmp_path / "scene").status == 0
    return tmp_path / "scene"


def test_from_sample_to_video(run, weights, tmp_path):
    assert run(main, "sample", "--out", tmp_path / "sample", "--views", 12).status == 0
    report = json.loads(run(main, "inspect", tmp_path / "sample", "--json").out)
    assert (report["format"], report["poses_consistent"], report["warnings"]) == ("fsm", True, [])
    assert report["frames"][11].keys() == {"file_path", "w", "h", "fx", "fy", "cx", "cy", "w2c", "frame_time"}
    flags = ("--weights", weights, "--size", 40, "--out", tmp_path / "s")
    assert run(main, "reconstruct", tmp_path / "sample", *flags).status == 0
    assert run(main, "render", tmp_path / "s", "--path", "spiral", "--out", tmp_path / "v.mp4").status == 0
    with av.open(tmp_path / "v.mp4") as video:
        assert (video.streams.video[0].frames, video.streams.video[0].width) == (120, 40)


def test_inspect_summarises_one_capture_or_many(run, truth, tmp_path):
    captures.blender(truth, tmp_path / "a")
    captures.transforms(truth, tmp_path / "b").write_text("{")
    summary = run(main, "inspect", tmp_path / "a").out
    assert all(fact in summary for fact in ("6 train", "2 test", "64x48", "dynamic, times 0 to 0.7"))
    report = json.loads(run(main, "inspect", tmp_path, "--json").out)
    assert [capture["frame_count"] for capture in report["captures"]] == [8]
    assert "not valid JSON" in report["warnings"][0]


def test_listed_cameras_are_rendered_in_order_at_their_own_sizes(run, scene, truth, tmp_path):
    first, second = captures.camera_entries(truth)[5:7]
    second |= {"w": 50, "h": 31, "frame_time": 2}
    for name, frames in (("both", [second, first]), ("one", [first])):
        cameras = captures.write_json(tmp_path / "c.json", frames)
        assert run(main, "render", scene, "--cameras", cameras, "--out", tmp_path / name).status == 0
    assert Image.open(tmp_path / "both/00000.png").size == (50, 31)
    assert (tmp_path / "both/00001.png").read_bytes() == (tmp_path / "one/00000.png").read_bytes()


def test_doubtful_poses_warn_and_go_on(run, detailed_truth, weights, tmp_path):
    capture = captures.manifest(detailed_truth.with_poses(detailed_truth.poses @ captures.OPENGL), tmp_path)
    outcome = run(main, "reconstruct", capture, "--weights", weights, "--out", tmp_path / "scene")
    assert outcome.status == 0
    assert "axes" in outcome.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("inspect nowhere", "nowhere does not exist"),
        ("inspect capture/images --format fsm", "capture/images"),
        ("reconstruct capture --out s --weights scene/scene.safetensors", "holds FSM scene, not FSM weights"),
        ("reconstruct capture --out s --weights model.pth", "fsm import"),
        ("reconstruct capture --out s --extend scene --size 8", "keeps the scene's own settings"),
        ("render capture --out v.mp4", "is not a scene"),
        ("render scene --out v.avi", "ends in .mp4 or .gif"),
        ("render scene --out v.mp4 --depth", "has no depth"),
        ("render scene --out capture", "not empty"),
        ("render scene --out v.mp4 --device abacus", "cannot be used"),
        ("render scene --out v.mp4 --cameras none.json", "none.json"),
        ("sample --out scene", "not empty"),
    ],
)
def test_bad_input_exits_2_with_the_cause(arguments, cause, run, scene, monkeypatch):
    monkeypatch.chdir(scene.parent)
    (scene.parent / "model.pth").touch()
    outcome = run(main, *arguments.split())
    assert outcome.status == 2
    assert cause in outcome.err


def test_the_parser_lists_what_exists():
    assert (set(command_line.FORMATS), command_line.PATHS) == (set(discovery.FORMATS), camera_paths.PATHS)
    assert all(getattr(fsm, name).__name__ == name for name in fsm.__all__)


@pytest.mark.parametrize("arguments", [["fsm", "render", "--help"], ["vision.fit", "fsm", "--help"]])
def test_help_does_not_import_torch(arguments):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", *arguments], capture_output=True, text=True, check=True
    )
    assert "--out" in result.stdout
    assert "torch" not in result.stderr


@pytest.mark.slow
def test_examples_run(truth, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    capture = captures.manifest(truth, tmp_path / "capture")
    for script, *arguments in (
        ("own_trainer.py", 2, "w.safetensors"),
        ("export_novel_views.py", capture, "out"),
    ):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / script))
    assert len(list(tmp_path.glob("out/*.png"))) == 12
    assert len(fsm.reconstruct(capture, weights="w.safetensors").cameras) == 8


def test_overwrite_never_replaces_a_users_capture(run, scene, tmp_path):
    capture = tmp_path / "capture"
    Image.new("RGB", (4, 4)).save(capture / "00000.png")
    before = {path: path.read_bytes() for path in capture.rglob("*") if path.is_file()}
    for command in (("sample", "--views", 2, "--size", 8), ("render", scene, "--frames", 1)):
        outcome = run(main, *command, "--out", capture, "--overwrite")
        assert (outcome.status, "did not write" in outcome.err) == (2, True)
    assert {path: path.read_bytes() for path in capture.rglob("*") if path.is_file()} == before


def test_times_are_printed_in_full(run, truth, weights, tmp_path):
    capture = captures.manifest(truth, tmp_path / "capture", times=[1700000000.25 + step for step in range(8)])
    outcome = run(main, "reconstruct", capture, "--weights", weights, "--out", tmp_path / "scene")
    assert "1700000000.25 to 1700000007.25" in outcome.out


def test_a_sample_replaces_an_earlier_one(run, tmp_path):
    for views in (3, 2):
        assert run(main, "sample", "--views", views, "--size", 8, "--out", tmp_path, "--overwrite").status == 0
    assert len(discovery.load_capture(tmp_path).frames) == len(list(tmp_path.glob("*.png"))) == 2
