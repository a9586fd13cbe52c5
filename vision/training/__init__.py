"""Training on Lightning, shared by all methods."""

from vision.training.datamodule import DataModule
from vision.training.optimization import OptimizerConfig

__all__ = ["DataModule", "OptimizerConfig"]
