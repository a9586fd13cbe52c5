"""`hf://` addresses, fetched by the hub's real client from a stand-in on loopback."""

import hashlib
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants

import fsm
from fsm.__main__ import main
from fsm.model import weights as weights_module
from fsm.model.weights import load_weights
from tests import captures
from tests.fsm.conftest import tiny_network
from tests.fsm.model.test_checkpoint_import import authors_anchors, authors_checkpoint, trained_network
from vision.core.errors import InputError

ADDRESS = "hf://owner/repo/lvsm/fsm_res16.pth"
URL_PATH = "/owner/repo/resolve/main/lvsm/fsm_res16.pth"


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        content = self.server.files.get(self.path, b"")
        digest = hashlib.sha1(content).hexdigest()
        self.send_response(200 if content else 404)
        for name, value in {"Content-Length": len(content), "ETag": digest, "X-Repo-Commit": digest}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        if self.path in self.server.files:
            self.server.downloads += 1
            self.wfile.write(self.server.files[self.path])

    def log_message(self, *_):
        pass


def checkpoint_bytes(network):
    file = io.BytesIO()
    torch.save(authors_checkpoint(network) | authors_anchors(network), file)
    return file.getvalue()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files = {URL_PATH: checkpoint_bytes(trained_network())}
        server.downloads = 0
        endpoint = f"http://127.0.0.1:{server.server_port}"
        settings = {
            "ENDPOINT": endpoint,
            "HUGGINGFACE_CO_URL_TEMPLATE": endpoint + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setenv("TRIFOCAL_CACHE", str(tmp_path / "cache"))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def assert_same_tensors(network, expected):
    torch.testing.assert_close(network.state_dict(), expected.state_dict(), rtol=0, atol=0)


def test_a_checkpoint_is_downloaded_and_converted_once_and_then_works_offline(hub, monkeypatch):
    network = load_weights(ADDRESS)
    assert_same_tensors(network, trained_network())
    assert network.config.resolution == 16
    monkeypatch.delattr(weights_module, "import_checkpoint")
    assert_same_tensors(load_weights(Path(ADDRESS)), network)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert_same_tensors(load_weights(ADDRESS), network)
    assert hub.downloads == 1


def test_a_new_upload_or_a_damaged_cache_is_converted_again(hub, tmp_path):
    load_weights(ADDRESS)
    (converted,) = tmp_path.glob("cache/*/*.safetensors")
    converted.write_bytes(converted.read_bytes()[:-8])
    assert_same_tensors(load_weights(ADDRESS), trained_network())
    newer = trained_network()
    newer.backbone.blocks[0].memory.gate.data += 1
    hub.files[URL_PATH] = checkpoint_bytes(newer)
    assert_same_tensors(load_weights(ADDRESS), newer)


def test_our_own_weights_load_from_a_revision_unconverted(hub, weights, tmp_path):
    hub.files["/owner/repo/resolve/v1/weights.safetensors"] = weights.read_bytes()
    assert_same_tensors(load_weights("hf://owner/repo@v1/weights.safetensors"), tiny_network())
    assert not (tmp_path / "cache").exists()


def test_the_commands_and_the_python_call_take_an_address(hub, run, truth, tmp_path):
    capture = captures.manifest(truth, tmp_path / "capture")
    outcome = run(main, "evaluate", capture, "--weights", ADDRESS, "--no-lpips", "--json")
    assert json.loads(outcome.out)["weights"] == ADDRESS
    assert "are assumed: --resolution 16" in outcome.err
    assert run(main, "reconstruct", capture, "--weights", ADDRESS, "--out", tmp_path / "scene").status == 0
    assert run(main, "import", ADDRESS, "--out", tmp_path / "fsm.safetensors").status == 0
    scenes = [fsm.reconstruct(capture, weights=name) for name in (ADDRESS, tmp_path / "fsm.safetensors")]
    images = [scene.render(scene.cameras[1]).image for scene in (*scenes, fsm.Scene.load(tmp_path / "scene"))]
    assert all((image == images[0]).all() for image in images)
    assert hub.downloads == 1


@pytest.mark.slow
def test_training_starts_from_an_address(hub):
    from fsm.training import FsmModule

    expected = trained_network()
    assert_same_tensors(FsmModule(expected.config, weights=ADDRESS).network, expected)


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("hf://owner/repo", "hf://owner/repo names no file"),
        ("hf://owner/repo/lvsm/", "names no file"),
        ("hf://owner/repo/other.pth", r"Cannot download hf://owner/repo/other.pth \(.*404"),
        ("hf://owner/repo/notes.pth", "notes.pth is"),
    ],
)
def test_a_bad_address_says_why_and_caches_no_weights(address, cause, hub, tmp_path):
    hub.files["/owner/repo/resolve/main/notes.pth"] = b"Some notes"
    with pytest.raises(InputError, match=cause):
        load_weights(address)
    assert not list(tmp_path.glob("cache/*/*.safetensors"))
