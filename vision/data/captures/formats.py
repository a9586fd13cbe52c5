"""The names of the capture formats. They stand apart from the readers, so that `--help` imports none of those."""

FORMATS = (
    "fsm",
    "transforms",
    "colmap",
    "llff",
    "realestate10k",
    "pixelsplat",
    "neural3d",
    "nerfies",
    "panoptic",
    "pointodyssey",
    "spring",
    "dynamicreplica",
    "multicamvideo",
    "stereo4d",
)
