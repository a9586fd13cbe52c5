"""The mesh's landmarks that we use, and where they lie on a mean face.

The positions are rounded from MediaPipe's canonical face model (Google, Apache-2.0). They are in centimetres, with x
to the image's right, y up and z towards the camera.
"""

from collections.abc import Sequence

import numpy as np

from vision.geometry.quads import Floats

_MIDLINE_YZ = {  # From the forehead to the chin
    10: (8.26, 4.48),
    9: (4.89, 5.39),
    168: (3.27, 5.24),
    6: (2.47, 5.79),
    197: (1.73, 6.32),
    195: (1.06, 6.77),
    4: (-0.46, 7.59),
    2: (-2.09, 6.06),
    0: (-3.41, 5.98),
    13: (-3.99, 5.22),
    14: (-4.54, 5.40),
    17: (-5.37, 5.54),
    199: (-7.94, 5.18),
    152: (-9.40, 4.26),
}
_PAIRS = {  # A landmark on the image's left and its mirror image, with the position of the second
    (67, 297): (3.52, 8.01, 3.73),  # forehead and temple
    (54, 284): (6.28, 6.62, 1.43),
    (139, 368): (6.85, 3.66, 0.72),
    (70, 300): (5.72, 4.25, 2.83),  # eyebrow
    (63, 293): (4.99, 4.80, 3.75),
    (105, 334): (3.99, 5.11, 4.47),
    (66, 296): (2.76, 5.10, 5.02),
    (107, 336): (1.40, 5.01, 5.32),
    (33, 263): (4.45, 2.66, 3.17),  # eye
    (160, 387): (3.67, 2.93, 3.72),
    (158, 385): (2.72, 2.96, 3.87),
    (133, 362): (1.86, 2.59, 3.76),
    (153, 380): (2.72, 2.32, 3.78),
    (144, 373): (3.67, 2.36, 3.64),
    (116, 345): (6.47, 0.94, 1.69),  # cheek
    (50, 280): (4.77, -0.70, 3.53),
    (147, 376): (6.23, -1.94, 1.66),
    (214, 434): (4.59, -4.73, 2.98),
    (169, 394): (4.14, -7.00, 2.67),
    (129, 358): (1.79, -0.98, 4.85),  # nose
    (98, 327): (1.41, -1.71, 5.24),
    (97, 326): (0.60, -2.01, 5.87),
    (61, 291): (2.46, -4.34, 4.28),  # lips
    (39, 269): (1.43, -3.50, 5.50),
    (37, 267): (0.71, -3.33, 5.88),
    (181, 405): (1.33, -5.11, 5.21),
    (84, 314): (0.70, -5.29, 5.45),
    (78, 308): (2.15, -4.28, 4.04),
    (81, 311): (1.02, -3.99, 4.93),
    (178, 402): (1.10, -4.46, 5.12),
    (127, 356): (7.74, 2.36, -2.01),  # jaw
    (234, 454): (7.66, 0.67, -2.44),
    (93, 323): (7.54, -1.05, -2.43),
    (132, 361): (7.27, -2.89, -2.25),
    (58, 288): (6.72, -4.79, -1.75),
    (172, 397): (5.94, -6.22, -0.63),
    (136, 365): (5.09, -7.18, 0.71),
    (150, 379): (4.07, -7.99, 1.93),
    (149, 378): (3.21, -8.53, 2.80),
    (176, 400): (2.31, -8.97, 3.61),
    (148, 377): (1.29, -9.30, 4.09),
}
_POSITIONS = {
    **{index: (0, y, z) for index, (y, z) in _MIDLINE_YZ.items()},
    **{left: (-x, y, z) for (left, _), (x, y, z) in _PAIRS.items()},
    **{right: position for (_, right), position in _PAIRS.items()},
}

ANCHOR_INDICES = (33, 263, 291, 61)  # the outer corners of the eyes and mouth, clockwise from the image's top left
TRACKED_INDICES = (  # The anchors come first. The rest spread over the skin, for the mesh warp.
    *ANCHOR_INDICES,
    *(10, 9, 168, 4, 199),
    *(index for pair in _PAIRS if pair[0] in (67, 54, 139, 133, 116, 50, 147, 214, 169, 129) for index in pair),
)


def mean_positions(indices: Sequence[int]) -> Floats:
    """Return the positions of some landmarks, of shape (landmark, 3)."""
    return np.array([_POSITIONS[index] for index in indices], float)


def frontal_positions() -> Floats:
    """Return where a frontal view has the tracked landmarks: in eye spans from between the eyes, with y down."""
    x, y, _ = mean_positions(TRACKED_INDICES).T
    return np.asarray(np.column_stack([x, y[0] - y]) / (x[1] - x[0]))
