"""The callbacks that fill a run folder. They are added in code, since a user's list would replace a preset's."""

import signal
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any, Protocol, cast

import numpy as np
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint, ProgressBar
from pytorch_lightning.loggers import TensorBoardLogger
from tqdm import tqdm

from vision.errors import InputError, StopRequested, first_line
from vision.io.atomic import atomic_file
from vision.io.images import encode_png
from vision.runs import RunFolder

CHECKPOINT_VERSION = 1
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@dataclass(frozen=True)
class Outcome:
    table: Sequence[Sequence[str]] = ()
    """Scores beside the trivial baseline's, under a row of headings."""
    remarks: Sequence[str] = ()
    metrics: Mapping[str, object] = field(default_factory=dict)
    """For metrics.json, beyond the validation's."""
    page_parts: Sequence[str] = ()
    """For the end of the report, from `vision.io.pages`."""


class DivergedError(InputError):
    """Training cannot go on, but what the module holds is still good."""


class Exportable(Protocol):
    """What `vision.fit` asks of a LightningModule."""

    picture_caption: str
    """Explains the picture that `validation_step` returns under the key `picture`."""

    def export(self, path: Path) -> None:
        """Write what inference needs."""

    def conclude(self, scores: Mapping[str, float]) -> Outcome:
        """`scores` are the last validation's, and empty if there was none."""


class Checkpoints(Checkpoint):
    """Saves at intervals, at the end, and on Ctrl-C or SIGTERM.

    A signal only sets a flag. The step in hand finishes first, so a checkpoint never holds half an update.
    """

    def __init__(self, run: RunFolder, every_n_steps: int) -> None:
        self._run, self._every_n_steps = run, every_n_steps
        self._signal = self._seen_step = 0
        self._saved_step = -1
        self._stop: StopRequested | None = None
        self._handlers: dict[int, Any] = {}

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._seen_step = trainer.global_step
        self._handlers = {number: signal.signal(number, self._note_signal) for number in _STOP_SIGNALS}

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: object) -> None:
        if trainer.global_step == self._seen_step:  # Gradients are still accumulating.
            return
        self._seen_step = trainer.global_step
        stopping = trainer.strategy.reduce_boolean_decision(bool(self._signal), all=False)
        # The last step is saved here too, as Lightning misnumbers its logs after resuming from the end of training.
        if stopping or trainer.global_step % self._every_n_steps == 0 or trainer.global_step == trainer.max_steps:
            self._save(trainer)
        if stopping:
            message = f"Stopped at step {trainer.global_step} and saved {self._run.path}. Add --resume to continue."
            self._stop = StopRequested(self._signal or signal.SIGTERM, message)

    def on_train_batch_start(self, trainer: Trainer, *_: object) -> None:
        self._stop_if_asked(trainer)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._stop_if_asked(trainer)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._stop_if_asked(trainer)
        if trainer.global_step != self._saved_step:
            self._save(trainer)
        self._restore_handlers()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._restore_handlers()
        if isinstance(exception, DivergedError) and trainer.is_global_zero:
            cast(Exportable, pl_module).export(self._run.weights)

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoint["format_version"] = CHECKPOINT_VERSION

    def _save(self, trainer: Trainer) -> None:
        self._saved_step = trainer.global_step
        if not trainer.is_global_zero:
            trainer.save_checkpoint(self._run.checkpoint, weights_only=False)  # Takes part, and writes nothing
            return
        for logger in trainer.loggers:
            logger.save()
        with atomic_file(self._run.checkpoint) as temporary:
            try:
                trainer.save_checkpoint(temporary, weights_only=False)
            except RuntimeError as error:
                raise InputError(f"Cannot write {self._run.checkpoint}: {first_line(error)}.") from error
        cast(Exportable, trainer.lightning_module).export(self._run.weights)

    def _stop_if_asked(self, trainer: Trainer) -> None:
        """Stopping waits for the hook after the checkpoint's, since Lightning logs a step in between."""
        if self._stop:
            for logger in trainer.loggers:
                logger.save()
            raise self._stop

    def _note_signal(self, number: int, _: FrameType | None) -> None:
        if self._signal == number == signal.SIGINT:  # A second Ctrl-C does not wait.
            raise StopRequested(number, "Stopped at once. Add --resume to continue from the last checkpoint.")
        self._signal = number

    def _restore_handlers(self) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())


class ValidationRecord(Callback):
    """Saves the first pictures of each validation as one sheet, and remembers the latest scores."""

    def __init__(self, run: RunFolder, pictures: int = 4) -> None:
        self.step = -1
        self.scores: dict[str, float] = {}
        self._run, self._limit = run, pictures
        self._pictures: list[Any] = []

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._pictures = []

    def on_validation_batch_end(self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: object) -> None:
        if isinstance(outputs, Mapping) and "picture" in outputs and len(self._pictures) < self._limit:
            self._pictures.append(outputs["picture"])

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        self.step = trainer.global_step
        self.scores = {
            name: float(value) for name, value in trainer.callback_metrics.items() if name.startswith("val/")
        }
        if not trainer.is_global_zero or not self._pictures:
            return
        sheet = np.concatenate(self._pictures, axis=1)
        with atomic_file(self._run.pictures / f"step_{self.step:07d}.png") as temporary:
            temporary.write_bytes(encode_png(sheet))
        for logger in trainer.loggers:
            if isinstance(logger, TensorBoardLogger):
                logger.experiment.add_image("val/pictures", sheet, self.step, dataformats="HWC")


class StepProgress(ProgressBar):
    """One bar over all steps, on standard error. Lightning's own count epochs, which endless data does not have."""

    def __init__(self) -> None:
        super().__init__()
        self._enabled = True
        self._bar: tqdm[Any] | None = None

    def disable(self) -> None:
        self._enabled = False

    def enable(self) -> None:
        self._enabled = True

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._bar = tqdm(
            desc="Training",
            total=trainer.max_steps,
            initial=trainer.global_step,
            unit="step",
            disable=not self._enabled,
            dynamic_ncols=True,
            mininterval=0.2 if sys.stderr.isatty() else 20,
            maxinterval=60,
        )

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: object) -> None:
        if self._bar is not None:
            self._bar.set_postfix(trainer.progress_bar_metrics, refresh=False)
            self._bar.update(trainer.global_step - self._bar.n)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._close()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._close()

    def _close(self) -> None:
        if self._bar is not None:
            self._bar.close()
