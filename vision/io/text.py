"""Text files as editors on any system save them."""

import codecs
import json
from pathlib import Path
from typing import Any

from vision.errors import InputError


def read_text(path: Path, max_bytes: int = -1) -> str:
    """Decode UTF-8 or UTF-16, with or without a byte-order mark, or else Windows-1252. Lines end in `\\n`."""
    try:
        with path.open("rb") as file:
            raw = file.read(max_bytes)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    return decode_text(raw, whole=max_bytes < 0)


def decode_text(raw: bytes, *, whole: bool = True) -> str:
    return _decode(raw, whole=whole).replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def parse_json(text: str, path: object) -> Any:
    if not text.strip():
        raise InputError(f"{path} is empty. Copy or export it again.")
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path} is not valid JSON (line {error.lineno}, column {error.colno}: {error.msg}). "
            "Correct it there, or copy it again if it was cut short."
        ) from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path} holds JSON that is nested too deeply or has a number that is too long.") from error


def _decode(raw: bytes, *, whole: bool) -> str:
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return raw.decode("utf-16", errors="replace")
    if b"\0" in raw[:2]:
        return raw.decode("utf-16-be" if raw[0] == 0 else "utf-16-le", errors="replace")
    try:
        return codecs.getincrementaldecoder("utf-8-sig")().decode(raw, final=whole)
    except UnicodeDecodeError as error:
        if error.reason == "unexpected end of data" and not error.object[: error.start].isascii():  # Cut short
            return raw.decode("utf-8-sig", errors="ignore")
        return raw.decode("cp1252", errors="replace")
