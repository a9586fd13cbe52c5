"""Remote photoplethysmography: the heart rate in a face video, and whether it is reliable. Not a medical device."""

from typing import TYPE_CHECKING

from vision.core.lazy import lazy_exports

if TYPE_CHECKING:
    from rppg.pipeline.measure import measure
    from rppg.pipeline.measurement import Measurement, Window
    from rppg.pipeline.stream import Stream, Update
    from rppg.signal.hrv import Hrv

__all__ = ["Hrv", "Measurement", "Stream", "Update", "Window", "measure"]
__getattr__ = lazy_exports(
    __name__,
    Hrv="signal.hrv",
    Measurement="pipeline.measurement",
    Stream="pipeline.stream",
    Update="pipeline.stream",
    Window="pipeline.measurement",
    measure="pipeline.measure",
)
