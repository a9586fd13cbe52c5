"""The order of file names."""

import re


def natural_key(name: str) -> list[str | int]:
    """Sorts `frame_2` before `frame_10`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]{1,30})", name.casefold()))]
