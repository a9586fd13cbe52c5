"""Random worlds, each with a camera path, that imitate common captures: rooms, objects, streets and clutter."""

import math
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from fsm.generated.camera_paths import Arc, CameraPath, Walk
from fsm.generated.figures import Figure, random_figure
from fsm.generated.objects import animate, glaze, random_blob, random_furniture, random_panel
from fsm.generated.raycast import BOX, ROOM, SPHERE, Floats
from fsm.generated.world import Shape, World, log_uniform, random_material

_FLOOR_Y = 1.5


class GeneratedScene(NamedTuple):
    """A world, the path of a camera through it, and whether anything in it moves."""

    world: World
    path: CameraPath
    dynamic: bool = False


def random_scene(rng: np.random.Generator, *, dynamic: bool) -> GeneratedScene:
    """Return a scene whose path is anything from a few centimetres to most of an orbit."""
    probabilities = [0.45, 0.04, 0.4, 0.11] if dynamic else [0.42, 0.33, 0.13, 0.12]
    layout = (_interior, _single_object, _street, _clutter)[rng.choice(4, p=probabilities)]
    shapes, path = layout(rng)
    poses = path.poses(np.linspace(0, 1, 12))[:, :3].numpy()
    shapes = glaze(rng, shapes) if dynamic else shapes
    has_ground = layout in (_interior, _street)
    figures = _figures_in_view(rng, path, shapes) if dynamic and has_ground and rng.random() < 0.85 else []
    if dynamic and (not figures or rng.random() < 0.2):  # Put moving objects in front of a few of the cameras.
        speed = log_uniform(rng, 0.3, 3)
        for pose in poses[rng.integers(len(poses), size=rng.integers(1, 4))]:
            depth = np.linalg.norm(pose[:, 3]) if isinstance(path, Arc) else rng.uniform(2, 3.5)
            centre = pose @ [*rng.uniform(-0.8, 0.8, 2), depth, 1]
            blob = random_blob(rng, centre, log_uniform(rng, 0.3, 1.2), parts=4, material=random_material(rng))
            shapes += animate(rng, blob, speed)
    background = np.full(3, rng.choice([0.0, 1.0])) if rng.random() < 0.7 else rng.random() + rng.normal(0, 0.07, 3)
    lamp = rng.uniform(-2.5, 2.5, 3) * [1, 0.2, 1] - [0, 0.8, 0]
    world = World(shapes, lamp, background, lamp_range=log_uniform(rng, 3, 30), ambient=rng.uniform(0.15, 0.75))
    if dynamic:
        strength = rng.uniform(0.1, 0.65) * (rng.random() < 0.75)
        lamp = lamp * [4, 1, 4] - [0, 5, 4] if layout is _street else lamp
        world = replace(world, lamp=lamp, shadow_strength=strength, shadow_softness=log_uniform(rng, 0.2, 2))
    clear_shapes = world.shapes_clear_of(poses[..., 3], margin=0.7)
    return GeneratedScene(replace(world, shapes=clear_shapes or shapes, figures=figures), path, dynamic)


def sample_scene(rng: np.random.Generator) -> GeneratedScene:
    """Return the scene of `fsm sample`: a few colourful shapes that move in a room, seen from a gentle arc."""
    room = Shape(ROOM, (0, _FLOOR_Y - 4, 0), (6.5, 4, 6.5), random_material(rng, vivid=True))
    shapes = [room, Shape(BOX, (0, _FLOOR_Y, 0), (6.5, 0.01, 6.5), random_material(rng, vivid=True))]
    for index, kind in enumerate([SPHERE, BOX] * 3):
        centre = rng.uniform(-1, 1, 3) * [1.3, 0.8, 1.1]
        shape = Shape(kind, centre, rng.uniform(0.25, 0.6, 3), random_material(rng, vivid=True), rng.normal(size=3))
        shapes += animate(rng, [shape], speed=1) if index < 3 else [shape]
    azimuth = rng.uniform(0, 2 * math.pi)
    azimuths = azimuth, azimuth + math.radians(40)
    path = Arc(math.radians(52), azimuths, elevations=(0.15, 0.3), distances=(4.2, 4.5), target=np.zeros(3))
    return GeneratedScene(World(shapes, lamp=np.array([1.0, -3, -1])), path, dynamic=True)


def _figures_in_view(rng: np.random.Generator, path: CameraPath, shapes: list[Shape]) -> list[Figure]:
    """Stand a few figures on the floor, between the middle camera and the wall that it faces."""
    pose = path.poses(np.array([0.5]))[0].numpy()
    pace = log_uniform(rng, 0.08, 2.5)
    figures = []
    for _ in range(rng.choice([1, 1, 2, 3, 4])):
        ray = pose[:3, :3] @ [rng.uniform(-0.8, 0.8) * math.tan(path.field_of_view / 2), 0, 1]
        ground = pose[:3, 3] + ray * max(1.4, rng.uniform(0.25, 0.8) * _distance_to_wall(shapes[0], pose[:3, 3], ray))
        ground[1] = _FLOOR_Y - 0.01
        figures.append(random_figure(rng, ground, pace))
    return figures


def _distance_to_wall(surroundings: Shape, origin: Floats, ray: Floats) -> float:
    """Return the length of a ray to a room's wall, or in a street to about where the facades begin."""
    if surroundings.kind != ROOM:
        return float(np.linalg.norm(origin)) + 1
    walls = np.sign(ray) * surroundings.half_size
    return float(((walls - origin) / ray)[[0, 2]].min())


def _interior(rng: np.random.Generator) -> tuple[list[Shape], CameraPath]:
    half_size = rng.uniform([2, 1.25, 2.5], [4.5, 1.9, 6])
    centre = np.array([0, _FLOOR_Y - half_size[1], 0])
    frame_material = random_material(rng, plain_probability=0.9)
    room = Shape(ROOM, centre, half_size, random_material(rng, plain_probability=0.65))
    shapes = [room, Shape(BOX, (0, _FLOOR_Y, 0), (half_size[0], 0.01, half_size[2]), random_material(rng))]
    for _ in range(rng.integers(8, 24)):
        axis = rng.choice([0, 2])
        on_wall = rng.uniform(-1, 1, 3) * [1, 0.6, 1]
        on_wall[axis] = rng.choice([-1, 1])
        shapes += random_panel(rng, centre + on_wall * half_size, axis, rng.uniform(0.3, 0.9), frame_material)
    for _ in range(rng.integers(6, 20)):
        shapes += random_furniture(rng, rng.uniform(-0.95, 0.95, 3) * half_size * [1, 0, 1] + [0, _FLOOR_Y, 0])

    limits = (half_size - 0.8) * [1, 0.15, 1]
    start = rng.uniform(-1, 1, 3) * limits
    heading = math.atan2(-start[0], -start[2]) + rng.normal(0, 0.5)  # Roughly towards the middle of the room
    course = heading + rng.normal(0, 0.8)
    travel = log_uniform(rng, 0.25, 4) * np.array([math.sin(course), rng.normal(0, 0.05), math.cos(course)])
    end = (start + travel).clip(-limits, limits)
    pan = rng.choice([-1, 1]) * log_uniform(rng, 0.05, 2.2)
    bend = np.linalg.norm(end - start) * rng.normal(0, 0.06, 3) * [1, 0.3, 1]
    headings = heading - pan / 2, heading + pan / 2
    return shapes, Walk(math.radians(rng.uniform(40, 78)), start, end, bend, headings, tilt=rng.uniform(-0.05, 0.35))


def _single_object(rng: np.random.Generator) -> tuple[list[Shape], CameraPath]:
    """The field of view is often narrow, and the background is often plain, so that it matches at every depth."""
    shapes = random_blob(rng, np.zeros(3), 1.2, int(rng.integers(4, 28)), random_material(rng, plain_probability=0.25))
    field_of_view = math.radians(log_uniform(rng, 8, 60))
    distance = max(2.6, rng.uniform(0.7, 1.5) / math.tan(field_of_view / 2))
    if rng.random() < 0.45:
        shapes += _empty_room(rng, distance)
    return shapes, _arc(rng, field_of_view, distance, sweep=math.radians(log_uniform(rng, 25, 300)), max_elevation=0.9)


def _clutter(rng: np.random.Generator) -> tuple[list[Shape], CameraPath]:
    shapes = _empty_room(rng, camera_distance=4.5)
    for _ in range(rng.integers(4, 14)):
        centre = rng.uniform(-1, 1, 3) * [2, 1.1, 2]
        shapes += random_blob(rng, centre, rng.uniform(0.3, 1), int(rng.integers(1, 4)), random_material(rng))
    sweep = 0 if rng.random() < 0.08 else math.radians(log_uniform(rng, 3, 100))
    return shapes, _arc(rng, math.radians(rng.uniform(28, 70)), distance=4.5, sweep=sweep, max_elevation=0.4)


def _street(rng: np.random.Generator) -> tuple[list[Shape], CameraPath]:
    """Facades with rows of identical windows stand under a plain sky."""
    shapes = [Shape(BOX, (0, _FLOOR_Y + 1, 0), (40, 1, 40), random_material(rng))]
    for building_x in (-9, -3, 3, 9):
        half_height = rng.uniform(1.5, 5)
        centre = np.array([building_x, _FLOOR_Y - half_height, rng.uniform(1.5, 3.5)])
        shapes.append(Shape(BOX, centre, (3, half_height, 1), random_material(rng)))
        window = random_panel(rng, centre - [0, 0, 1], 2, size=0.45, frame=random_material(rng, plain_probability=0.7))
        spacing = rng.uniform(1.2, 2)
        for x, y in product(np.arange(-2.2, 2.3, spacing), np.arange(0.8 - half_height, half_height - 0.5, spacing)):
            shapes += [part._replace(centre=np.add(part.centre, [x, y, 0])) for part in window]
    for _ in range(rng.integers(2, 10)):
        shapes += random_furniture(rng, np.array([rng.uniform(-6, 6), _FLOOR_Y, rng.uniform(-3, 1)]))
    sweep = rng.choice([-1, 1]) * math.radians(log_uniform(rng, 12, 115))
    distance = rng.uniform(4.5, 9)
    azimuths = tuple(rng.normal(0, 0.15) + np.array([-0.5, 0.5]) * sweep)
    distances = tuple(distance * rng.uniform(0.85, 1.15, 2))
    field_of_view = math.radians(rng.uniform(35, 70))
    return shapes, Arc(field_of_view, azimuths, (0, 0), distances, target=np.array([0, -rng.random(), 1]))


def _empty_room(rng: np.random.Generator, camera_distance: float) -> list[Shape]:
    half_side = camera_distance * rng.uniform(1.4, 3)
    floor = Shape(BOX, (0, 1 + rng.uniform(0.8, _FLOOR_Y), 0), (half_side, 1, half_side), random_material(rng))
    return [Shape(ROOM, (0, 0, 0), [half_side] * 3, random_material(rng, plain_probability=0.35)), floor]


def _arc(rng: np.random.Generator, field_of_view: float, distance: float, sweep: float, max_elevation: float) -> Arc:
    azimuth = rng.uniform(0, 2 * math.pi)
    drift = min(1.0, sweep)  # A short arc changes its elevation and distance less.
    elevations = np.abs(rng.uniform(0.05, max_elevation) + drift * rng.normal(0, 0.1, 2))
    distances = distance * (1 + drift * rng.uniform(-0.1, 0.1, 2))
    azimuths = azimuth, azimuth + rng.choice([-1, 1]) * sweep
    return Arc(field_of_view, azimuths, tuple(elevations), tuple(distances), target=rng.uniform(-0.2, 0.2, 3))
