"""Files in folders, zips and tars, listed alike and read in place."""

import lzma
import os
import tarfile
import threading
import zipfile
import zlib
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import IO, NamedTuple, cast

from vision.errors import InputError, first_line

_TAR_ENDINGS = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_FAULTS = (OSError, EOFError, KeyError, RuntimeError, zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError)
_seeking = threading.Lock()


class Entry(NamedTuple):
    """A file, or a member of the archive `file`."""

    file: str
    member: str = ""
    offset: int = -1
    """Of a tar member's data, which is `size` bytes long."""
    size: int = -1

    def __str__(self) -> str:
        return os.path.join(self.file, self.member) if self.member else self.file  # noqa: PTH118

    @property
    def name(self) -> str:
        return str(self).replace("\\", "/").rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return "." + self.name.rpartition(".")[2].lower() if "." in self.name else ""

    def read(self) -> bytes:
        try:
            if not self.member:
                return Path(self.file).read_bytes()
            with _seeking:
                archive = _opened(self.file, os.getpid(), Path(self.file).stat().st_mtime_ns)
                if isinstance(archive, zipfile.ZipFile):
                    return archive.read(self.member)
                stream = cast(IO[bytes], archive.fileobj)
                stream.seek(self.offset)
                if len(data := stream.read(self.size)) < self.size:
                    raise EOFError("the archive is cut short")
                return data
        except _FAULTS as error:
            raise InputError(f"Cannot read {self}: {getattr(error, 'strerror', None) or first_line(error)}.") from error


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith((".zip", *_TAR_ENDINGS))


def list_entries(path: Path, warnings: list[str]) -> Iterator[Entry]:
    """The files at or under `path`, with archives opened and hidden files left out. Damage goes to `warnings`."""
    for file in _files(path, set(), warnings):
        if not is_archive(file):
            yield Entry(str(file))
            continue
        try:
            members = _zip_members(file) if file.suffix.lower() == ".zip" else _tar_members(file)
            yield from (entry for entry in members if not any(map(_is_hidden, entry.member.split("/"))))
        except _FAULTS as error:
            warnings.append(f"{file} is damaged or cut short ({first_line(error)}), so files in it may be missing.")


def _files(path: Path, seen: set[Path], warnings: list[str]) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    elif (real := path.resolve()) not in seen:  # Links may form a loop.
        seen.add(real)
        try:
            children = sorted(child for child in path.iterdir() if not _is_hidden(child.name))
        except OSError as error:
            warnings.append(f"Cannot list {path}: {error.strerror}.")
            return
        for child in children:
            if child.is_dir() or child.is_file():
                yield from _files(child, seen, warnings)


def _is_hidden(name: str) -> bool:
    return name == "__MACOSX" or (name.startswith(".") and name not in (".", ".."))


def _zip_members(file: Path) -> Iterator[Entry]:
    with zipfile.ZipFile(file) as archive:
        yield from (Entry(str(file), name) for name in sorted(archive.namelist()) if not name.endswith("/"))


def _tar_members(file: Path) -> Iterator[Entry]:
    with tarfile.open(file) as archive:
        for member in archive:
            if member.isfile():
                yield Entry(str(file), member.name.lstrip("/"), member.offset_data, member.size)
        # tarfile takes a header that is cut short for the end.
        stream = cast(IO[bytes], archive.fileobj)
        stream.seek(archive.offset)
        if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("it has no end mark")


@lru_cache(maxsize=32)
def _opened(file: str, _process: int, _version: int) -> zipfile.ZipFile | tarfile.TarFile:
    """Forked processes would share a handle's position, so each has its own."""
    return zipfile.ZipFile(file) if file.lower().endswith(".zip") else tarfile.open(file)
