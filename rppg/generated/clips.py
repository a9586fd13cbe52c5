"""A generated clip: a subject, a room and a camera, rendered frame by frame."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

from rppg.faces.canonical.fixed_box import FixedBox
from rppg.faces.canonical.framing import box_around, held_boxes
from rppg.faces.canonical.template import FPS
from rppg.faces.clip import WINDOW_SIDE, TrackedClip
from rppg.generated.anatomy import Face, body_mesh
from rppg.generated.appearance import random_textures
from rppg.generated.camera import Codec, Sensor, compress, drop_frames, replicate_borders
from rppg.generated.hardships import cut_off, lose_frames, spoil
from rppg.generated.heartbeat import random_bvp
from rppg.generated.movement import MAX_YAW_DEG, random_movement
from rppg.generated.randomness import Float32s, drift_noise, log_uniform, smooth_noise
from rppg.generated.rasterizer import CAMERA_DISTANCE, rasterize, shade_vertices
from rppg.generated.room import Room
from vision.geometry.quads import Floats
from vision.io.images import Pixels

_BLOOD_ABSORPTION_RGB = np.array([0.43, 1, 0.69])  # For a typical camera (de Haan and van Leest 2014)
_CODECS: tuple[Codec, ...] = ("none", "jpeg", "h264")
_TO_Y_UP = np.diag([1.0, -1, -1])
_NECK_PIVOT = np.array([0, 0.7, 0.05])


@dataclass(frozen=True)
class Conditions:
    """The settings that make a clip easy or hard. All else follows from its seeds."""

    bpm: float
    darkness: float  # Of the skin, from 0 to 1
    pulse: float  # The standard deviation of the relative change that it makes in the green level of light skin
    max_yaw_deg: float
    sway: float  # The head's drift, in about degrees
    flicker: float  # A factor on all changes of lighting, exposure and white balance
    sensor_noise: float  # In 8-bit levels
    landmark_jitter: float  # Of the anchors of a frontal face, in eye spans
    codec: Codec = "none"
    compression: float = 0  # From 0 to 1
    pauses: bool = True  # Between turns of the head
    bare_face: bool = False
    blood_noise: float = 0  # Changes of blood volume that are as quick as the pulse but no part of it, relative to it
    hardships: bool = False  # Whether the clip may have the troubles of `hardships`

    @classmethod
    def sample(cls, rng: np.random.Generator) -> Self:
        """Sample conditions from the training distribution."""
        turning = rng.random() < 0.5
        return cls(
            bpm=log_uniform(rng, 40, 200) if rng.random() < 0.6 else rng.uniform(48, 105),
            darkness=rng.random(),
            pulse=log_uniform(rng, 0.0008, 0.005),
            max_yaw_deg=rng.uniform(10, MAX_YAW_DEG) if turning else log_uniform(rng, 0.5, 10),
            sway=log_uniform(rng, 0.15, 3),
            flicker=log_uniform(rng, 0.3, 1.5),
            sensor_noise=log_uniform(rng, 0.35, 2.2),
            landmark_jitter=log_uniform(rng, 0.001, 0.008),
            codec=_CODECS[rng.choice(3, p=[0.6, 0.18, 0.22])],
            compression=rng.random(),
        )


class GeneratedClip:
    """`count` square frames. `subject_seed` fixes the face, room and camera, and `seed` the pulse and the movement."""

    def __init__(
        self, conditions: Conditions, subject_seed: int, seed: int, count: int, size: int = WINDOW_SIDE
    ) -> None:
        face_rng, room_rng, camera_rng = np.random.default_rng(subject_seed).spawn(3)
        rng = np.random.default_rng(seed)
        self._rng = rng
        self._conditions = conditions
        self._size = size
        self._centre_px = size / 2
        self._eye_span_px = size * face_rng.uniform(0.21, 0.26)
        self._face = Face(face_rng)
        self._textures = random_textures(face_rng, self._face, conditions.darkness, size * 3 // 4, conditions.bare_face)
        self._exposure = face_rng.uniform(0.35, 1.6) * 3**conditions.darkness  # It makes up for dark skin only in part.
        self._room = Room(room_rng, count, size, conditions.flicker)
        self._sensor = Sensor(camera_rng, count, size, conditions.sensor_noise, conditions.flicker)
        self.pulse = random_bvp(rng, count, conditions.bpm)
        self.movement = random_movement(rng, self.pulse, conditions.max_yaw_deg, conditions.sway, conditions.pauses)
        # Vessels also widen and narrow slowly. Melanin hides part of all this, and radiance is the square of a level.
        blood_volume = self.pulse + face_rng.uniform(0, 1.5) * smooth_noise(rng, count, 0.8)[:, 0]
        if conditions.blood_noise:
            blood_volume += conditions.blood_noise * smooth_noise(rng, count, log_uniform(rng, 0.03, 0.15))[:, 0]
        amplitude = 2 * conditions.pulse * (1 - 0.5 * conditions.darkness)
        tint = np.exp(face_rng.normal(0, [0.2, 0, 0.15]))
        self._albedo_changes = (-amplitude * blood_volume[:, None] * _BLOOD_ABSORPTION_RGB * tint).astype(np.float32)

    def frames(self) -> Iterator[Pixels]:
        """Yield the RGB frames as the camera stores them."""
        exposed: Iterator[Pixels] = map(self._sensor.expose, self.radiance(), range(len(self.pulse)))
        if self._conditions.hardships:
            exposed = spoil(self._rng, exposed, len(self.pulse), self._size)
        return compress(exposed, self._conditions.codec, self._conditions.compression)

    def radiance(self) -> Iterator[Float32s]:
        """Yield the frames in linear RGB, without camera noise."""
        meshes = body_mesh(), self._face.mesh()
        states = zip(self._poses(), self.movement.eye_closure, self.movement.mouth_opening, strict=True)
        for frame, (poses, eye_closure, mouth_opening) in enumerate(states):
            head_texture = self._textures.head
            for change, weight in ((self._textures.blink, eye_closure), (self._textures.open_mouth, mouth_opening)):
                if weight > 0.01:
                    head_texture = head_texture + np.float32(weight) * change
            image = self._room.background(frame, brightness=1 / self._exposure)
            light = self._room.lighting(frame)
            for mesh, pose, texture in zip(meshes, poses, (self._textures.body, head_texture), strict=True):
                vertices = shade_vertices(mesh, pose, mouth_opening, light, self._eye_span_px, self._centre_px)
                rasterize(image, vertices, texture, self._albedo_changes[frame], self._eye_span_px)
            yield np.float32(self._exposure) * image

    def landmarks(self) -> Floats:
        """Return the true pixel positions of `Face.landmarks`, of shape (time, point, 2)."""
        points, jaw_offsets = self._face.landmarks()
        poses = self._poses()[:, 1]
        points = points + self.movement.mouth_opening[:, None, None] * jaw_offsets
        points = points @ poses[..., :3].mT + poses[:, None, :, 3]
        return self._eye_span_px * points[..., :2] / (1 + points[..., 2:] / CAMERA_DISTANCE) + self._centre_px

    def tracked(self, fixed_box: bool = False) -> TrackedClip:
        """Return the clip as a face tracker would. With `fixed_box`, it has the CanonicalPhys authors' crop."""
        rng = self._rng
        count = len(self.pulse)
        true_points = self.landmarks()
        own_noise = smooth_noise(rng, count, 0.07, 18).reshape(-1, 9, 2)
        shared_noise = smooth_noise(rng, count, 0.07, 2)[:, None]
        points = true_points[:, :9] + self._errors_px(own_noise + shared_noise, rng.normal(0, 0.015, (9, 2)))
        frames = np.stack(list(self.frames()))
        replicate_borders(rng, frames)
        drop_frames(rng, frames)
        boxes = held_boxes(box_around(points[:, 4:]), first=int(rng.integers(FPS)))
        yaws_deg = self.movement.yaws_deg + 0.5 * drift_noise(rng, count)[:, 0]

        # Landmarks on bare skin have no corner to hold on to, and slide twice as far as the anchors do.
        others = true_points[:, 9:]
        noise = smooth_noise(rng, count, 0.07, others[0].size).reshape(others.shape) + shared_noise
        landmarks = np.hstack([points[:, :4], others + self._errors_px(noise, rng.normal(0, 0.03, others.shape[1:]))])
        turn_errors = Rotation.from_rotvec(0.5 * drift_noise(rng, count, 3), degrees=True).as_matrix()
        rotations = turn_errors @ _TO_Y_UP @ self.movement.camera_from_head @ _TO_Y_UP
        if self._conditions.hardships:
            cut_off(rng, frames)
            lose_frames(rng, frames, landmarks)
        window = np.array([0.0, 0, 1, 1])
        if fixed_box:
            box = FixedBox.around(points[0, 4:], frames.shape[1:])
            frames = np.stack(list(map(box.crop, frames)))
            window = box.window
        windows = np.tile(window, (count, 1))
        return TrackedClip(0, frames, windows, landmarks, boxes, yaws_deg, rotations, np.ones(count, bool))

    def _errors_px(self, noise: Floats, bias: Floats) -> Floats:
        """Return the errors of landmarks, which grow as the head turns away."""
        yaw = (self.movement.yaws_deg / 60)[:, None, None]
        jitter = self._conditions.landmark_jitter * (1 + 3 * yaw**2) * (0.7 * noise)
        return np.asarray(self._eye_span_px * (jitter + bias * (1 + abs(yaw))))

    def _poses(self) -> Float32s:
        """Return the rigid transforms of the body and then the head, of shape (time, 2, 3, 4)."""
        rotations = self.movement.camera_from_head
        translations = np.pad(self.movement.translations, ((0, 0), (0, 1))) - [0, 0.25, 0]
        body = np.dstack([np.broadcast_to(np.eye(3), rotations.shape), translations])
        head = np.dstack([rotations, translations + _NECK_PIVOT - rotations @ _NECK_PIVOT])
        return np.stack([body, head], axis=1).astype(np.float32, order="C")
