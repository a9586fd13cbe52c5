from dataclasses import replace

import pytest
import torch

from fsm.model import assembly
from fsm.model.config import ElasticConfig
from tests.fsm.conftest import tiny_network


@pytest.mark.parametrize("counts_as_large", [False, True])
def test_stored_anchors_are_kept_and_missing_ones_start_at_the_first_block(counts_as_large, monkeypatch):
    if counts_as_large:
        monkeypatch.setattr(assembly, "_MAX_INITIALIZED_VALUES", 0)
    shared = tiny_network(elastic=ElasticConfig(state="shared"))
    stored = shared.backbone.shared_anchors.gate_anchor.add_(1)
    other_rule = replace(shared.config, elastic=ElasticConfig(state="shared", importance="mas"))
    assert torch.equal(assembly.assemble(other_rule, shared.state_dict()).backbone.shared_anchors.gate_anchor, stored)

    per_block = assembly.assemble(replace(shared.config, elastic=ElasticConfig()), shared.state_dict())
    rebuilt = assembly.assemble(shared.config, per_block.state_dict())
    assert torch.equal(rebuilt.backbone.shared_anchors.gate_anchor, shared.backbone.blocks[0].memory.gate)
