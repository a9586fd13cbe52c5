"""Opening HEIC and HEIF photographs with pi-heif.

libheif joins the tiles, and turns and mirrors the image as the container says. Phones repeat that orientation in the
EXIF data, where pi-heif resets it. So such an image is always upright, and never turned twice.
"""

import io
import struct
from typing import IO

from PIL import Image

from vision.core.limits import IMAGE_BYTES

_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_MAX_BOXES = 64  # A photograph has three or four at its top level.
_NEEDED_BOXES = (b"meta", b"mdat")  # The description and the pixels. Phones may append data of their own.


def is_heif(prefix: bytes) -> bool:
    """Tell from its first 12 bytes whether a file is a HEIF image."""
    return prefix[4:8] == b"ftyp" and prefix[8:12] in _BRANDS


def open_heif(file: IO[bytes], name: object) -> Image.Image:
    """Open a file's primary image without decoding it. A file that is cut short raises `EOFError`."""
    from pi_heif import HeifImageFile  # Imported late: most inputs hold no such image.

    size = file.seek(0, io.SEEK_END)
    IMAGE_BYTES.check(size, name)  # pi-heif reads the whole file.
    if _is_cut_short(file, size):
        raise EOFError("it is cut short")
    file.seek(0)
    image: Image.Image = HeifImageFile(file, "")
    return image


def _is_cut_short(file: IO[bytes], size: int) -> bool:
    """Tell whether a needed box claims more bytes than the file holds."""
    start = 0
    for _ in range(_MAX_BOXES):
        file.seek(start)
        length, kind, long_length = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
        if length == 0:  # The file has ended, or this box runs to its end.
            break
        start += long_length if length == 1 else length
        if start > size:
            return kind in _NEEDED_BOXES
    return False
