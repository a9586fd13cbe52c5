"""Where downloads and derived data are kept."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder(name: str) -> Path:
    """Under `TRIFOCAL_CACHE`, or else the user's cache folder. It may not exist yet."""
    return Path(os.environ.get("TRIFOCAL_CACHE") or user_cache_path("trifocal", appauthor=False)).expanduser() / name
