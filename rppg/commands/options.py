"""Reading and checking the options that several commands share."""

from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from rppg.pipeline.settings import Settings
from vision.core.errors import InputError
from vision.data.pulses.traces import is_result
from vision.io.atomic import require_writable

_TABLE = (".csv", ".txt")
_SUFFIXES = {"csv": _TABLE, "wave": _TABLE, "beats": _TABLE, "report": (".html", ".htm"), "overlay": (".mp4",)}


def read_settings(options: Namespace) -> Settings:
    """Return the settings of `measure`, `batch` or `live`."""
    return Settings(options.method, options.weights, options.face, options.region, options.face_models, options.device)


def check_outputs(options: Namespace, inputs: Iterable[Path] = ()) -> list[Path]:
    """Return the files to write. They are checked before the work, so that a mistake costs neither time nor a file."""
    outputs: list[Path] = []
    for flag, suffixes in _SUFFIXES.items():
        path = getattr(options, flag, None)
        if path is None:
            continue
        if path.suffix.lower() not in suffixes:
            raise InputError(f"Cannot write {path}: give --{flag} a name that ends in {suffixes[0]}.")
        if any(_same_file(path, other) for other in (*inputs, *outputs)):
            raise InputError(f"{path} is the input, or another output. Give --{flag} a name of its own.")
        if suffixes == _TABLE and path.is_file() and path.stat().st_size and not is_result(path):
            raise InputError(f"{path} exists, and is no earlier result. Give --{flag} another name.")
        require_writable(path)
        outputs.append(path)
    return outputs


def _same_file(path: Path, other: Path) -> bool:
    return path.samefile(other) if path.exists() and other.exists() else path.resolve() == other.resolve()
