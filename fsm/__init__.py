"""Fast Spatial Memory: posed video in, novel views at new times out."""

from typing import TYPE_CHECKING

from vision.core.lazy import lazy_exports

if TYPE_CHECKING:
    from fsm.model.config import ElasticConfig
    from fsm.model.lacet.public_layer import LaCETLayer
    from fsm.scene.camera import Camera, RenderedView
    from fsm.scene.scene import Scene, reconstruct

__all__ = ["Camera", "ElasticConfig", "LaCETLayer", "RenderedView", "Scene", "reconstruct"]
__getattr__ = lazy_exports(
    __name__,
    Camera="scene.camera",
    ElasticConfig="model.config",
    LaCETLayer="model.lacet.public_layer",
    RenderedView="scene.camera",
    Scene="scene.scene",
    reconstruct="scene.scene",
)
