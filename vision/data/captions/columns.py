"""Which fields of a row hold its image, its captions and its split."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

from vision.data.captions.record import PICTURE_NAME, Listing, Remarks, split_named
from vision.errors import InputError, name_some

IMAGE_NAMES = ("filename", "filepath", "image", "imagename", "imagepath", "imagefile", "img", "file", "path")
CAPTION_NAMES = ("caption", "captions", "text", "comment", "prompt", "title", "description", "sentence", "raw", "txt")
_NOT_CAPTIONS = re.compile(r"split|.*(id|ids|url|licen[cs]e)")
_SAMPLED_ROWS = 50

Row = tuple[str, Mapping[str, Any]]
"""Where it stands, and its fields."""


class Columns(NamedTuple):
    """The user's choice. What is None is detected."""

    image: str | None = None
    caption: str | None = None


def plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def listings_of(rows: Iterable[Row], source: object, chosen: Columns, remarks: Remarks) -> Iterator[Listing]:
    rows = iter(rows)
    first = list(islice(rows, _SAMPLED_ROWS))
    sample: dict[str, list[Any]] = {}
    for name, value in chain.from_iterable(fields.items() for _, fields in first):
        sample.setdefault(name, []).append(value)
    image = _image_column(sample, chosen.image, source)
    captions = _caption_columns({name: sample[name] for name in sample if name != image}, chosen.caption, source)
    split = next((name for name in sample if plain(name) == "split"), "split")
    for place, fields in chain(first, rows):
        if isinstance(file := fields.get(image), str) and file.strip():
            texts = [text for column in captions for text in caption_texts(fields.get(column))]
            yield Listing(file.strip(), texts or [""], split_named([str(fields.get(split))]))
        else:
            remarks.skip(f"{source}, {place}", "a row that names no image")


def caption_texts(value: object) -> list[str]:
    """A field may hold one caption, a list of them, or such a list written as JSON."""
    if isinstance(value, str) and value.startswith('["'):
        with suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, list):
        return [text for item in value for text in caption_texts(item)]
    if isinstance(value, dict):
        return caption_texts(value.get("raw") or value.get("caption"))
    return [] if value is None or value != value else [str(value)]


def _image_column(sample: Mapping[str, list[Any]], chosen: str | None, source: object) -> str:
    named = _named(sample, [plain(chosen)] if chosen else IMAGE_NAMES)
    pictured = [name for name in [*named, *sample] if _mostly(sample[name], PICTURE_NAME)]
    if not (found := named if chosen else pictured or named):
        raise _missing(source, "image", chosen, sample)
    return found[0]


def _caption_columns(sample: Mapping[str, list[Any]], chosen: str | None, source: object) -> list[str]:
    if found := _named(sample, [plain(chosen)] if chosen else CAPTION_NAMES)[:1]:
        return found
    numbered = [name for name in sample if re.fullmatch(rf"({'|'.join(CAPTION_NAMES)})\d+", plain(name))]
    worded = [
        name
        for name, values in sample.items()
        if not _NOT_CAPTIONS.fullmatch(plain(name))
        and _mostly(values, re.compile(r"[^\W\d]"))
        and not _mostly(values, PICTURE_NAME)
    ]
    if chosen or not (numbered or len(worded) == 1):
        raise _missing(source, "caption", chosen, sample)
    return numbered or worded


def _named(sample: Mapping[str, object], wanted: Iterable[str]) -> list[str]:
    return [name for spelling in wanted for name in sample if plain(name) == spelling]


def _mostly(values: list[Any], pattern: re.Pattern[str]) -> bool:
    texts = [text for value in values for text in caption_texts(value) if text]
    return 2 * sum(bool(pattern.search(text)) for text in texts) > len(texts)


def _missing(source: object, role: str, chosen: str | None, sample: Mapping[str, object]) -> InputError:
    fault = f"has no column {chosen!r}" if chosen else f"has no column that is clearly the {role}"
    found = name_some([repr(name[:40]) for name in sample], 12) or "nothing else"
    return InputError(f"{source} {fault}. It has {found}. Name the right one as the {role} column.")
