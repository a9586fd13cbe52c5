"""The canonical frame's size and rate, and where its patches of skin lie. The positions are ours."""

from typing import NamedTuple

SIDE = 72
FPS = 30


class Patch(NamedTuple):
    """A rectangle, as half-open ranges of rows and of columns."""

    top: int
    bottom: int
    left: int
    right: int


def _with_mirror_images(*patches: Patch) -> tuple[Patch, ...]:
    return *patches, *(Patch(top, bottom, SIDE - right, SIDE - left) for top, bottom, left, right in patches)


SKIN = _with_mirror_images(  # The classical methods average these. The first half lies on the image's left.
    Patch(17, 24, 26, 31),  # forehead
    Patch(17, 24, 31, 36),
    Patch(24, 33, 33, 36),  # between the eyes
    Patch(33, 40, 31, 36),  # nose
    Patch(34, 39, 23, 31),  # cheek
    Patch(39, 45, 23, 29),
    Patch(53, 58, 31, 36),  # chin
)
# In their place for a fixed region, which is taken to be all skin.
WHOLE = _with_mirror_images(*(Patch(top, top + 24, left, left + 18) for top in (0, 24, 48) for left in (0, 18)))
ROIS = (Patch(17, 24, 27, 45), Patch(34, 43, 23, 30), Patch(34, 43, 42, 49))  # The losses' forehead and cheeks
MESH_ROIS = (Patch(5, 14, 22, 50), Patch(34, 46, 9, 22), Patch(34, 46, 50, 63))  # The same under the mesh warp
