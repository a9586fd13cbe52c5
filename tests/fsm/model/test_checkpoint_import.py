import subprocess
import sys
from dataclasses import replace
from pathlib import PurePosixPath

import pytest
import torch

from fsm.__main__ import main
from fsm.model import checkpoint_import
from fsm.model.config import ElasticConfig
from fsm.model.weights import load_weights
from tests.conftest import ROOT
from tests.fsm.conftest import tiny_network
from tests.fsm.model.conftest import INPUTS, render

TRAINING_CONFIG = """
model:
  patch_size: 4
  max_frames: 32
  plucker_repr: [ray_o, ray_d, o_cross_d]
  image_tokenizer: {image_size: 16}
  block_config:
    - params: {head_dim: 8}
    - params: {base_lr: 2e-2, muon_update_steps: 3, chunk_size: 48}
    - params: {inter_multi: 4}
training:
  betas: [0.9, 0.95]
  ewc_enable: true
  ewc_lambda_prox: 2
  ewc_alpha: 0.25
  ewc_mode: abs
  ewc_anchor_policy: streaming-ema
  ewc_anchor_beta: ${training.ewc_alpha}
"""
ELASTIC = ElasticConfig(importance="mas", state="shared", strength=2, importance_decay=0.25, anchor_decay=0.25)
TRAINED_WITH = {"max_frames": 32, "base_rate": 0.02, "muon_steps": 3, "chunk_views": 3, "elastic": ELASTIC}
MEMORY_PARAMETERS = "model.block_config.1.params"


def authors_checkpoint(network):
    """Return the tensors of a network of two blocks under the authors' names, without anchors."""
    keys = [*checkpoint_import._OUTER_NAMES]
    keys += [f"blocks.{block}.module_list.{name}" for block in range(2) for name in checkpoint_import._BLOCK_NAMES]
    return {"model": {key: network.state_dict()[checkpoint_import.convert_key(key)] for key in keys}}


def authors_anchors(network):
    """Return the entry of a checkpoint that holds the shared anchors of `network`, under a DDP run's names."""
    buffers = {}
    for index, (anchor, importance) in enumerate(network.backbone.shared_anchors(1)):
        buffers |= {f"w{index}_star": anchor, f"F{index}": importance}
    return {"ewc_buffers": {"module.blocks.0._checkpoint_wrapped_module.module_list.1.f": buffers}}


def trained_network():
    network = tiny_network(**TRAINED_WITH)
    network.backbone.shared_anchors.gate_anchor.add_(0.5)  # Training leaves the anchors behind.
    return network


def trainers_state(*changes):
    """Return what the authors' trainer saves beside the tensors, with real OmegaConf objects in the optimiser."""
    from omegaconf import OmegaConf

    config = OmegaConf.create(TRAINING_CONFIG)
    config.merge_with_dotlist(list(changes))
    parameter = torch.ones(2, requires_grad=True)
    optimizer = torch.optim.AdamW([parameter])
    optimizer.param_groups[0]["betas"] = config.training.betas  # Their PyTorch, 2.8, keeps the list that it is given.
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda _: 1)
    parameter.sum().backward()
    optimizer.step()
    states = {"optimizer": optimizer.state_dict(), "lr_scheduler": scheduler.state_dict()}
    return states | {"now_iters": 1, "epoch": 0, "format_version": 2}


@pytest.fixture
def convert(run, tmp_path):
    """Run `fsm import` on a checkpoint, and return its outcome and the network, if it wrote one."""

    def call(checkpoint, flags=""):
        torch.save(checkpoint, tmp_path / "model_0000001.pth")
        out = tmp_path / "out.safetensors"
        outcome = run(main, "import", tmp_path / "model_0000001.pth", "--out", out, *flags.split())
        return outcome, load_weights(out) if outcome.status == 0 else None

    return call


def test_a_trainers_checkpoint_gives_its_own_settings(convert):
    network = trained_network()
    outcome, imported = convert(authors_checkpoint(network) | authors_anchors(network) | trainers_state())
    assert imported.config == network.config
    assert torch.equal(render(imported), render(network))
    assert "come from its training config: --resolution 16 --chunk-views 3" in outcome.err
    assert "warning" not in outcome.err


def test_the_printed_flags_restore_a_checkpoint_without_a_config(convert):
    network = trained_network()
    released = authors_checkpoint(network) | authors_anchors(network) | {"optimizer": None}
    outcome, assumed = convert(released)
    assert "are assumed: --resolution 256 --chunk-views 8 --max-frames 256 --muon-steps 5" in outcome.err
    assert assumed.config.elastic == ElasticConfig(importance="si", anchor="streaming-ema", state="shared")
    flags = convert(released | trainers_state())[0].err.rpartition(": ")[2]
    assert torch.equal(render(convert(released, flags)[1]), render(network))


@pytest.mark.parametrize(
    ("change", "flags", "expected"),
    [
        ("training.ewc_mode=sq", "", {"elastic": replace(ELASTIC, importance="ewc")}),
        ("training.ewc_anchor_policy=streaming-online", "", {"elastic": replace(ELASTIC, anchor="streaming")}),
        ("training.ewc_anchor_policy=ema", "", {"elastic": replace(ELASTIC, anchor="global")}),
        ("training.ewc_enable=false", "", {"elastic": ElasticConfig(enabled=False, state="shared")}),
        ("training.ewc_mode=sq", "--importance si", {"elastic": replace(ELASTIC, importance="si")}),
        (
            "model.max_frames=64",
            "--elastic-state per-block",
            {"max_frames": 64, "elastic": replace(ELASTIC, state="per-block")},
        ),
        (f"{MEMORY_PARAMETERS}.chunk_size=null", "", {"chunk_views": 0}),
        (f"{MEMORY_PARAMETERS}.chunk_size=50", "--chunk-views 4", {"chunk_views": 4}),
    ],
)
def test_the_config_is_read_as_the_authors_code_reads_it_and_flags_win(change, flags, expected, convert):
    network = trained_network()
    _, imported = convert(authors_checkpoint(network) | authors_anchors(network) | trainers_state(change), flags)
    assert imported.config == replace(network.config, **expected)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (f"{MEMORY_PARAMETERS}.chunk_size=50", "chunks of 50 tokens"),
        (f"{MEMORY_PARAMETERS}.skip_update_on_last_subchunk=true", "skip_update_on_last_subchunk"),
        ("model.plucker_repr=[ray_d,ray_o,o_cross_d]", "another plucker_repr"),
        ("model.max_frames=many", "max_frames that cannot be read"),
        ("training.ewc_alpha=7", "model_0000001.pth"),
    ],
)
def test_a_config_that_we_cannot_follow_is_refused(change, cause, convert):
    outcome, _ = convert(authors_checkpoint(tiny_network()) | trainers_state(change))
    assert outcome.status == 2
    assert cause in outcome.err


def test_a_run_without_the_elastic_step_has_no_anchors(convert):
    network = tiny_network(**TRAINED_WITH | {"elastic": ElasticConfig(enabled=False)})
    outcome, imported = convert(authors_checkpoint(network) | trainers_state("training.ewc_enable=false"))
    assert torch.equal(render(imported), render(network))
    assert outcome.err.endswith("--no-elastic\n")
    assert "warning" not in outcome.err


def test_tensors_alone_get_a_warning_and_on_request_new_anchors(convert):
    tensors = authors_checkpoint(tiny_network())["model"]
    outcome, imported = convert(tensors)
    assert not imported.config.elastic.enabled
    assert "so the elastic step is off" in outcome.err
    assert "warning" not in convert(tensors, "--no-elastic")[0].err
    outcome, imported = convert(tensors, "--elastic")
    assert "anchors start at the first block's weights" in outcome.err
    assert torch.equal(imported.backbone.shared_anchors.gate_anchor, tensors["blocks.0.module_list.1.f.w0"])
    assert "lack the first block's" in convert({"model": tensors, "ewc_buffers": {}})[0].err


def test_a_static_model_keeps_its_elastic_step(convert):
    network = trained_network()
    checkpoint = authors_checkpoint(network) | authors_anchors(network)
    checkpoint["model"]["input_linear.weight"] = torch.zeros(16, 16 * 12)
    _, imported = convert(checkpoint)
    assert (imported.config.chunk_views, imported.config.elastic.is_shared) == (8, True)
    assert torch.equal(imported.backbone.shared_anchors.gate_anchor, network.backbone.shared_anchors.gate_anchor)


def test_other_objects_are_still_refused_and_no_stand_in_stays_allowed(convert):
    allowed = set(torch.serialization.get_safe_globals())
    outcome, _ = convert(authors_checkpoint(tiny_network()) | {"folder": PurePosixPath("outputs")})
    assert "could run code" in outcome.err
    assert set(torch.serialization.get_safe_globals()) == allowed


@pytest.mark.slow
def test_importing_needs_no_omegaconf(tmp_path):
    torch.save(authors_checkpoint(tiny_network()) | trainers_state(), tmp_path / "fsm.pth")
    program = "import sys; sys.modules['omegaconf'] = None; from fsm.__main__ import main; sys.exit(main())"
    arguments = ["import", tmp_path / "fsm.pth", "--out", tmp_path / "fsm.safetensors"]
    subprocess.run([sys.executable, "-c", program, *arguments], cwd=ROOT, check=True)
    assert load_weights(tmp_path / "fsm.safetensors").config.chunk_views == 3


@pytest.mark.parametrize(("name", "resolution"), [("features2.pt", 256), ("features2_res32.pt", 32)])
def test_a_number_in_the_name_that_is_no_resolution_is_passed_over(name, resolution, tmp_path):
    torch.save(authors_checkpoint(tiny_network()), tmp_path / name)
    assert checkpoint_import.import_checkpoint(tmp_path / name).config.resolution == resolution


def test_lact_checkpoint_ignores_time(run, tmp_path):
    network = tiny_network(chunk_views=0, elastic=ElasticConfig(enabled=False))
    pixel_weights = network.backbone.tokenizer.project.weight.data.view(16, -1, 13)
    pixel_weights[..., 12] = 0
    checkpoint = authors_checkpoint(network)
    checkpoint["model"]["input_linear.weight"] = pixel_weights[..., :12].flatten(1)
    torch.save(checkpoint, tmp_path / "scene_res128x128.pt")
    assert run(main, "import", tmp_path / "scene_res128x128.pt", "--out", tmp_path / "lact.safetensors").status == 0
    imported = load_weights(tmp_path / "lact.safetensors")
    other_times = INPUTS._replace(cameras=INPUTS.cameras._replace(times=1 - INPUTS.cameras.times))
    assert imported.config.resolution == 128
    torch.testing.assert_close(render(imported, other_times), render(network))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"blocks.0.module_list.1.f.w0": 3}, "misshapen"),
        ({"input_linear.weight": None}, "not an FSM or LaCT checkpoint"),
        (
            {"input_linear.weight": torch.zeros(16, 160), "image_token_decoder.1.weight": torch.zeros(300, 16)},
            "misshapen",
        ),
        ({"input_linear.weight": torch.zeros(16, 192), "blocks.1.module_list.2.ln.weight": None}, "blocks.1.mlp_norm"),
    ],
)
def test_checkpoints_that_cannot_be_converted_say_why(changes, cause, run, tmp_path):
    tensors = authors_checkpoint(tiny_network())["model"] | changes
    torch.save({"model": {key: value for key, value in tensors.items() if value is not None}}, tmp_path / "fsm.pth")
    outcome = run(main, "import", tmp_path / "fsm.pth", "--out", tmp_path / "out.safetensors")
    assert outcome.status == 2
    assert cause in outcome.err
