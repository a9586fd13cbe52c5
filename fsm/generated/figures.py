"""Jointed figures that walk, wave and jump on the ground. Time runs from 0 to 1, and y points down."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from fsm.generated.raycast import SPHERE, Floats
from fsm.generated.world import Material, Shape, log_uniform, random_material


class _Bone(NamedTuple):
    """One part of a figure of height 1.75. It starts at `joint`, in the frame of its parent's start."""

    parent: int
    joint: tuple[float, float, float]
    length: float  # Along y, so a negative one points up
    radii: tuple[float, float]
    swing: tuple[float, float, float]  # The usual amplitude of its rotation about each axis, in radians
    garment: str


def _limbs(side: int, first: int) -> list[_Bone]:
    return [
        _Bone(0, (0.2 * side, -0.5, 0), 0.3, (0.055, 0.055), (0.9, 0.2, 0.9), "shirt"),
        _Bone(first, (0, 0.3, 0), 0.36, (0.04, 0.04), (0.7, 0, 0.5), "sleeve"),
        _Bone(0, (0.09 * side, 0, 0), 0.46, (0.085, 0.085), (0.5, 0.1, 0.15), "trousers"),
        _Bone(first + 2, (0, 0.46, 0), 0.44, (0.06, 0.06), (0.45, 0, 0), "trousers"),
        _Bone(first + 3, (0, 0.42, 0.04), 0.07, (0.05, 0.12), (0.2, 0.1, 0), "shoes"),
    ]


_BONES = [
    _Bone(-1, (0, 0, 0), -0.56, (0.2, 0.13), (0.12, 0.4, 0.1), "shirt"),
    _Bone(0, (0, -0.6, 0), -0.2, (0.085, 0.1), (0.2, 0.5, 0.1), "skin"),
    *_limbs(-1, first=2),
    *_limbs(1, first=7),
]
_PROP = _Bone(3, (0, 0.3, 0), 0.1, (1, 1), (0.5, 0.5, 0.5), "prop")  # Something that is held in one hand
_OVERLAP = 1.25  # Parts are longer than their bones, so that the joints stay closed.


@dataclass(frozen=True)
class Figure:
    """A tree of ellipsoids whose joints swing. Its lowest point is on the ground, except while it jumps."""

    parts: list[Shape]
    bones: list[_Bone]
    scale: float
    ground: Floats  # The point that it stands on at time 0.5
    velocity: Floats
    heading: float
    cycles: float  # Of its gait, in one unit of time
    rest_angles: Floats
    amplitudes: Floats
    phases: Floats
    jump_height: float

    def pose(self, time: float) -> tuple[Floats, Floats]:
        """Return the centre and the rotation matrix of each part."""
        phase = 2 * math.pi * self.cycles * time
        bends = Rotation.from_rotvec(self.rest_angles + self.amplitudes * np.sin(phase + self.phases)).as_matrix()
        starts = np.zeros((len(self.bones), 3))
        rotations = np.empty_like(bends)
        rotations[0] = Rotation.from_rotvec([0, self.heading, 0]).as_matrix() @ bends[0]
        for index, bone in enumerate(self.bones[1:], start=1):
            starts[index] = starts[bone.parent] + rotations[bone.parent] @ bone.joint
            rotations[index] = rotations[bone.parent] @ bends[index]
        lengths = np.array([bone.length for bone in self.bones])
        centres = self.scale * (starts + rotations[:, :, 1] * lengths[:, None] / 2)

        half_heights = np.linalg.norm(rotations[:, 1] * [part.half_size for part in self.parts], axis=1)
        lowest = (centres[:, 1] + half_heights)[: len(_BONES)].max()
        lift = self.jump_height * max(0.0, math.sin(phase + self.phases[0, 0]))
        return centres + self.ground + (time - 0.5) * self.velocity - [0, lowest + lift, 0], rotations


def random_figure(rng: np.random.Generator, ground: Floats, pace: float, *, vivid: bool = False) -> Figure:
    """Return a figure that stands on the point `ground`. At a `pace` of 1, a unit of time is about a second."""
    scale = rng.uniform(0.7, 1.1)
    girth = rng.uniform(0.85, 1.5)
    names = dict.fromkeys([*(bone.garment for bone in _BONES), _PROP.garment])
    materials = {name: _random_cloth(rng, vivid) for name in names}
    materials["sleeve"] = materials[rng.choice(["skin", "shirt"])]
    half_sizes = [(girth * bone.radii[0], _OVERLAP * abs(bone.length) / 2, girth * bone.radii[1]) for bone in _BONES]
    bones = list(_BONES)
    if rng.random() < 0.3:
        bones.append(_PROP)
        half_sizes.append(tuple(log_uniform(rng, 0.1, 0.5) * rng.uniform(0.4, 1.3, 3)))
    rows = zip(bones, half_sizes, strict=True)
    parts = [Shape(SPHERE, (0, 0, 0), scale * np.array(half_size), materials[bone.garment]) for bone, half_size in rows]

    swings = np.array([bone.swing for bone in bones])
    course = rng.uniform(0, 2 * math.pi)
    speed = pace * rng.uniform(0, 2) * (rng.random() < 0.75)
    return Figure(
        parts,
        bones,
        scale,
        ground,
        velocity=speed * np.array([math.sin(course), 0, math.cos(course)]),
        heading=course,
        cycles=pace * rng.uniform(0.5, 1.5),
        rest_angles=swings * rng.normal(0, 0.5, swings.shape),
        amplitudes=swings * rng.uniform(0.2, 1.2) * rng.uniform(0.4, 1, swings.shape),
        phases=rng.uniform(0, 2 * math.pi, swings.shape),
        jump_height=rng.uniform(0.1, 0.5) * (rng.random() < 0.25),
    )


def _random_cloth(rng: np.random.Generator, vivid: bool) -> Material:
    """Much clothing is nearly black, and has to be told from a shadow."""
    cloth = random_material(rng, plain_probability=0.4, vivid=vivid or rng.random() < 0.25)
    brightness = log_uniform(rng, 0.05, 0.4) if not vivid and rng.random() < 0.35 else 1
    return cloth._replace(colour=brightness * cloth.colour, palette=brightness * cloth.palette, gloss=0)
