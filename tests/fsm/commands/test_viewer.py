import shutil
import sys
import time
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import fsm
from fsm.__main__ import build_parser, main
from fsm.commands import viewer as viewer_module
from fsm.commands.viewer import Viewer
from fsm.scene.camera import read_cameras
from tests import captures
from tests.fsm.scene.test_guided_scene import psnr
from vision.io.images import read_image

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


needs_chromium = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on the PATH")


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    truth = captures.generate(7, (48, 64), moving=True)
    return captures.manifest(truth, tmp_path_factory.mktemp("capture"), times=list(range(7)))


@pytest.fixture(scope="module")
def splats(capture):
    return fsm.reconstruct(capture, gaussians=True, steps=60)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM).new_page(viewport={"width": 640, "height": 480})


def wait_until(condition, viewer=None):
    deadline = time.monotonic() + 45
    while not condition():
        assert time.monotonic() < deadline
        if viewer:
            viewer.refresh()


def nearest_time(page, scene):
    """Return the time of the scene that the page shows from the middle camera, or None if it shows something else."""
    shown = cv2.resize(read_image(page.screenshot())[:480], (64, 48), interpolation=cv2.INTER_AREA)
    renders = [scene.render(replace(scene.cameras[3], time=moment)).image for moment in range(7)]
    scores = [psnr(shown[18:, 8:30], render[18:, 8:30]) for render in renders]  # Controls and cameras cover the rest.
    return np.argmax(scores) if max(scores) > 20 else None


@pytest.mark.slow
@needs_chromium
def test_a_scene_without_gaussians_is_rendered_for_the_mouse_and_the_slider(capture, page, monkeypatch):
    scene = fsm.reconstruct(capture, dynamic=True)
    asked = []
    render = scene.render
    monkeypatch.setattr(viewer_module, "_FULL_SIDE", 128)
    monkeypatch.setattr(viewer_module, "_PREVIEW_SIDE", 32)
    with closing(Viewer(scene, "127.0.0.1", 18080)) as viewer:
        page.goto(viewer.address)
        wait_until(lambda: nearest_time(page, scene) == 3, viewer)
        monkeypatch.setattr(
            scene, "render", lambda camera, **options: asked.append(camera) or render(camera, **options)
        )
        page.get_by_role("slider").press("End")
        wait_until(lambda: asked and asked[-1].time == 6, viewer)
        page.mouse.move(100, 400)
        page.mouse.down()
        page.mouse.move(160, 400)
        forward = scene.cameras[3].world_from_camera[:3, 2]
        wait_until(lambda: asked[-1].world_from_camera[:3, 2] @ forward < 0.99, viewer)


@pytest.mark.slow
@needs_chromium
def test_the_browser_draws_gaussians_and_saves_a_path_that_render_takes(splats, page, tmp_path, monkeypatch):
    monkeypatch.delattr(Viewer, "_render")
    with closing(Viewer(splats, "127.0.0.1", 18080)) as viewer:
        page.goto(viewer.address)
        wait_until(lambda: nearest_time(page, splats) == 3, viewer)
        page.get_by_role("button", name="Add keyframe").click()
        wait_until(page.get_by_role("button", name="Remove the last").is_enabled, viewer)
        page.get_by_role("slider").press("End")
        wait_until(lambda: nearest_time(page, splats) == 6, viewer)
        page.get_by_role("button", name="Add keyframe").click()
        with page.expect_download() as download:
            page.get_by_role("button", name="Save path").click()
        download.value.save_as(tmp_path / "path.json")
    cameras = read_cameras(tmp_path / "path.json")
    assert (cameras[0].time, cameras[-1].time) == (3, 6)
    assert cameras[9].world_from_camera == pytest.approx(splats.cameras[3].world_from_camera, abs=1e-3)


@pytest.mark.slow
@needs_chromium
def test_an_exported_page_plays_with_no_network(splats, page, tmp_path):
    splats.export(tmp_path / "scene.html")
    page.context.set_offline(True)
    page.set_viewport_size({"width": 640, "height": 516})  # The player's bar takes the rest.
    page.goto((tmp_path / "scene.html").as_uri())
    seen = set()
    wait_until(lambda: seen.add(nearest_time(page, splats)) or len(seen - {None}) >= 3)
    assert max(seen - {None}) - min(seen - {None}) >= 2


def test_it_listens_on_loopback_unless_told_otherwise():
    assert build_parser().parse_args(["view", "scene"]).host == "127.0.0.1"


def test_without_viser_it_says_how_to_get_it(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "viser", None)
    assert "pip install viser" in run(main, "view", "scene").err
