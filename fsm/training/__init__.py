"""Training FSM, through `python -m vision.fit fsm` or in your own Lightning Trainer."""

from fsm.model.config import ElasticConfig, GuidedConfig, LrmConfig, NetworkConfig
from fsm.training.data import scene_data
from fsm.training.module import FsmModule
from fsm.training.samples import ViewSampling

__all__ = ["ElasticConfig", "FsmModule", "GuidedConfig", "LrmConfig", "NetworkConfig", "ViewSampling", "scene_data"]
