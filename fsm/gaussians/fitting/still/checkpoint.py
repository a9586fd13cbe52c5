"""Where a long fit keeps its state, so that it goes on after it was killed."""

import logging
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from torch import Tensor

from vision.core.errors import InputError
from vision.io.cache import discard, is_intact, write_checksum
from vision.io.tensors import TensorFormat

logger = logging.getLogger(__name__)
_FORMAT = TensorFormat("FSM fit", version=1)
INTERVAL_S = 30


class Checkpoint:
    """A file in the cache, whose name stands for everything that the fit depends on."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._due = time.monotonic() + INTERVAL_S

    def load(self) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
        return _FORMAT.load(self._path) if is_intact(self._path) else None

    def save_if_due(self, tensors: dict[str, Tensor], header: dict[str, Any]) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + INTERVAL_S
        try:
            _FORMAT.save(self._path, tensors, header)
            write_checksum(self._path)
        except (OSError, InputError) as error:
            logger.warning("The fit goes on, but cannot be resumed, as %s cannot be written (%s).", self._path, error)
            self._due = float("inf")

    def remove(self) -> None:
        with suppress(OSError):
            self._path.unlink(missing_ok=True)
            discard(self._path)
