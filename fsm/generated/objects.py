"""Random objects to put in a world. Each is a list of primitive shapes."""

from itertools import product

import numpy as np

from fsm.generated.raycast import BOX, SPHERE, Floats
from fsm.generated.world import Material, Shape, log_uniform, random_material

_UP = np.array([0.0, -1, 0])


def random_blob(rng: np.random.Generator, centre: Floats, size: float, parts: int, material: Material) -> list[Shape]:
    """Return a cluster of ellipsoids, boxes and rods, around a large first part at `centre`."""
    sphere_probability = rng.random()
    shapes = []
    for part in range(parts):
        half_size = size * log_uniform(rng, 0.15 if part else 0.4, 0.55) * rng.uniform(0.5, 1.3, 3)
        if part and rng.random() < 0.25:  # A rod
            half_size = size * np.array([rng.uniform(0.4, 0.9), *[log_uniform(rng, 0.02, 0.15)] * 2])
        position = centre + size * rng.uniform(-0.55, 0.55, 3) * (part > 0)
        part_material = random_material(rng) if rng.random() < 0.15 else material
        kind = SPHERE if rng.random() < sphere_probability else BOX
        shapes.append(Shape(kind, position, half_size, part_material, rotation=rng.normal(size=3)))
    return shapes


def random_furniture(rng: np.random.Generator, base: Floats) -> list[Shape]:
    """Return a cabinet, a plant, a sculpture, a table or a railing that stands on the point `base`."""
    material = random_material(rng, plain_probability=0.4)
    kind = ("cabinet", "plant", "sculpture", "table", "railing")[rng.integers(5)]
    half_x, half_y, half_z = rng.uniform([0.2, 0.2, 0.2], [0.9, 0.55, 0.6])
    if kind == "cabinet":
        half_y *= rng.choice([1, 2])
        yaw = rng.choice([0, rng.normal()])
        return [Shape(BOX, base + half_y * _UP, (half_x, half_y, half_z), material, rotation=(0, yaw, 0))]
    if kind == "plant":
        leaves = base + 2 * half_y * _UP + rng.normal(0, 0.25, (20, 3))
        stem = Shape(BOX, base + half_y * _UP, (0.025, half_y, 0.025), material)
        return [stem, *(Shape(SPHERE, leaf, (0.16, 0.07, 0.02), material, rng.normal(size=3)) for leaf in leaves)]
    if kind == "sculpture":
        return random_blob(rng, base + half_y * _UP, 2 * half_y, parts=4, material=material)
    radius = log_uniform(rng, 0.012, 0.05)
    shapes = [Shape(BOX, base + 2 * half_y * _UP, (half_x, 0.03, half_z if kind == "table" else 0.03), material)]
    legs = product(np.linspace(-half_x, half_x, 7), [0.0])
    if kind == "table":
        legs = product((-half_x, half_x), (-half_z, half_z))
        shapes += random_blob(rng, base + (2 * half_y + 0.1) * _UP, 0.25, parts=2, material=random_material(rng))
    return shapes + [Shape(BOX, base + np.array([x, -half_y, z]), (radius, half_y, radius), material) for x, z in legs]


def random_panel(rng: np.random.Generator, centre: Floats, axis: int, size: float, frame: Material) -> list[Shape]:
    """Return a framed painting, door or window for a wall that is normal to `axis`."""
    half_size = size * rng.uniform(0.3, 1.2, 3)
    half_size[axis] = size * log_uniform(rng, 0.02, 0.3)
    inner_half_size = half_size - size * rng.uniform(0.03, 0.12)
    inner_half_size[axis] = half_size[axis] + 0.004
    return [Shape(BOX, centre, half_size, frame), Shape(BOX, centre, inner_half_size, random_material(rng))]


def glaze(rng: np.random.Generator, shapes: list[Shape]) -> list[Shape]:
    """Turn some panels into glass. Reflections change from view to view, and yet are nothing that moves."""
    depth = log_uniform(rng, 2, 30)
    glass = random_material(rng, vivid=True)._replace(reflection_depth=depth, uv_scale=rng.uniform(30, 150) / depth)
    share = rng.uniform(0, 0.8)
    # The inner box of a panel is the one that has the centre of the box before it.
    panes = [index > 0 and np.array_equal(shape.centre, shapes[index - 1].centre) for index, shape in enumerate(shapes)]
    rows = zip(shapes, panes, strict=True)
    return [shape._replace(material=glass) if pane and rng.random() < share else shape for shape, pane in rows]


def animate(rng: np.random.Generator, shapes: list[Shape], speed: float) -> list[Shape]:
    """Return the shapes with one common velocity, while each sways and spins on its own like a limb."""
    velocity = speed * rng.uniform(-1, 1, 3) * [1, 0.5, 1]
    swing = speed * rng.random()
    return [
        shape._replace(velocity=velocity, sway=swing * rng.uniform(-0.12, 0.12, 3), spin=swing * rng.normal(0, 0.6, 3))
        for shape in shapes
    ]
