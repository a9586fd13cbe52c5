"""Distillation on Lightning. `python -m vision.fit distill` uses these, and so can your own Trainer."""

from distill.encoders.config import ImageEncoderConfig, TextEncoderConfig
from distill.evaluation.students import StudentConfig
from distill.mdm.losses import LossConfig
from distill.mdm.matching import UpdateConfig
from distill.mdm.teacher import TeacherConfig
from distill.plus.refining import PlusConfig
from distill.training.data import caption_data
from distill.training.experts import ExpertConfig
from distill.training.module import DistillModule

__all__ = [
    "DistillModule",
    "ExpertConfig",
    "ImageEncoderConfig",
    "LossConfig",
    "PlusConfig",
    "StudentConfig",
    "TeacherConfig",
    "TextEncoderConfig",
    "UpdateConfig",
    "caption_data",
]
