"""Files on the Hugging Face hub, which users name as `hf://OWNER/REPO/FILE`."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from vision.core.errors import InputError, first_line

# One slash is enough, because an address that has passed through `Path` has lost the other.
_SCHEME = re.compile(r"hf:[/\\]+")
_FILE = re.compile(r"(?P<repository>[^/@]+/[^/@]+)(?:@(?P<revision>[^/]+))?/(?P<name>.*[^/])")


def is_hub_address(name: str | os.PathLike[str]) -> bool:
    """Tell whether `name` starts with `hf://`."""
    return _SCHEME.match(os.fspath(name)) is not None


def local_file(name: str | os.PathLike[str]) -> Path:
    """Return the path that `name` stands for. A file on the hub is downloaded once, to the hub's cache."""
    if not is_hub_address(name):
        return Path(name).expanduser()
    location = _SCHEME.sub("", os.fspath(name), count=1).replace("\\", "/")
    parts = _FILE.fullmatch(location)
    if parts is None:
        raise InputError(
            f"hf://{location} names no file. Write hf://OWNER/REPO/FILE, or hf://OWNER/REPO@REVISION/FILE."
        )
    import huggingface_hub  # Slow to import, and few commands need it.

    revision = parts["revision"] and unquote(parts["revision"])
    try:
        return Path(huggingface_hub.hf_hub_download(parts["repository"], parts["name"], revision=revision))
    except Exception as error:  # Downloads fail in many ways.
        cause = first_line(error.__cause__ or error)  # The hub wraps every failure of the connection in one message.
        advice = "Check the address and the connection to huggingface.co. A private repository needs HF_TOKEN."
        raise InputError(f"Cannot download hf://{location} ({cause}). {advice}") from error
