"""The segmenter's training."""

import numpy as np
import pytest

from fsm.model.segmenter import load_segmenter
from fsm.training.segmenter import train_segmenter
from fsm.training.segmenter_samples import LEVELS, scene_samples, sweeping_network


@pytest.mark.slow
def test_a_few_steps_learn_a_scene_and_write_weights_that_load(tmp_path):
    samples = list(scene_samples(sweeping_network(), np.random.default_rng(0)))[:1]
    train_segmenter([samples, samples], 60, tmp_path / "segmenter.safetensors")
    evidence, masks = samples[0]
    logits = load_segmenter(tmp_path / "segmenter.safetensors")(evidence[None] / LEVELS)[0, 0]
    assert logits[masks[0] == LEVELS].mean() > logits[masks[0] == 0].mean() + 1
