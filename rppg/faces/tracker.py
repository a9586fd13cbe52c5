"""Following one person through a video. The mesh is fitted in some frames only, and a smooth track fills the rest."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from rppg.faces.canonical.framing import box_around
from rppg.faces.detector import Region, detect_faces
from rppg.faces.landmarks import Mesh, fit_mesh
from rppg.faces.models import FaceModels
from vision.geometry.quads import Floats
from vision.io.frame_source import FramePixels, TimedFrame

# The time between two fits of the mesh. It is most of a frame's cost, and a still face needs few.
_INTERVALS_S = {"still": 0.095, "moving": 0.03, "lost": 0.19}
_MOVING_SIDES_PER_S = 0.08
_TILED_SEARCH_S = 1.0  # between searches that find small faces too, while the face is lost
_OTHERS_SEARCH_S = 3.0  # between searches for other people, while it is followed
_SAME_FACE_SIDES = 0.35
_SURE_PRESENCE = 10  # The mesh gives clear faces 20 or more, and inverted ones up to 4.
_OTHER_TURNS = (math.pi, math.pi / 2, -math.pi / 2)
_SIGMA_S = 2 / 30  # of the Gaussian that smooths the track
_KERNEL_OFFSETS_S = np.linspace(-3 * _SIGMA_S, 3 * _SIGMA_S, 13)
_KERNEL = np.exp(-0.5 * (_KERNEL_OFFSETS_S / _SIGMA_S) ** 2)


class TrackedFrame(NamedTuple):
    """A frame with the smoothed position of its face."""

    frame: TimedFrame
    landmarks: Floats  # those of `TRACKED_INDICES`
    yaw_deg: float
    box: Floats  # the centre and the longer side of the face
    rotation: Floats

    @property
    def anchors(self) -> Floats:
        return self.landmarks[:4]


class ModelFinder(NamedTuple):
    """Finds faces in one image with the detector and the mesh."""

    models: FaceModels

    def find(self, pixels: FramePixels, tile_levels: int) -> list[Mesh]:
        """Return the faces that both models accept. `tile_levels` is the detector's number of tile levels."""
        faces = self._confirm(pixels, detect_faces(self.models.detector, pixels, tile_levels))
        if tile_levels and not faces:  # The detector sees faces that lie on their side, but often not inverted ones.
            size_xy = np.array(pixels.shape[1::-1])
            inverted = detect_faces(self.models.detector, pixels[::-1, ::-1], tile_levels - 1)
            faces = self._confirm(pixels, [Region(size_xy - at, side, angle + math.pi) for at, side, angle in inverted])
        return faces

    def follow(self, pixels: FramePixels, region: Region) -> Mesh | None:
        """Fit the mesh where the face was in an earlier frame."""
        return fit_mesh(self.models.mesh, pixels, region)

    def acquire(self, pixels: FramePixels, rough_region: Region) -> Mesh | None:
        """Fit the mesh twice, the second time in the region that the first fit gives."""
        first_fit = self.follow(pixels, rough_region)
        return first_fit and self.follow(pixels, first_fit.region)

    def _confirm(self, pixels: FramePixels, regions: Iterable[Region]) -> list[Mesh]:
        """Fit the mesh to each detection. Where it is in doubt, the detector may have mistaken which way is up."""
        faces: list[Mesh] = []
        for region in regions:
            mesh = self.acquire(pixels, region)
            if mesh is None or mesh.presence < _SURE_PRESENCE:
                turned = (self.acquire(pixels, region._replace(angle=region.angle + turn)) for turn in _OTHER_TURNS)
                mesh = next((other for other in turned if other and other.presence >= _SURE_PRESENCE), mesh)
            if mesh and all(mesh.region.distance(face.region) > _SAME_FACE_SIDES for face in faces):
                faces.append(mesh)
        return faces


class Tracker:
    """Follows the largest face, or number `face` from the left, counted from 1, in the first frame that has so many.

    Faces are told apart by position and size, and not recognised. A lost face is taken up again only where it is
    nearer to its own last position than to anyone else's.
    """

    def __init__(self, finder: ModelFinder, face: int | None = None) -> None:
        self._finder = finder
        self._face = face
        self._last: Mesh | None = None
        self._others: list[Region] = []
        self._state = "lost"
        self._updated_s = self._searched_s = -math.inf
        self._pending: deque[TimedFrame] = deque()
        self._fits: deque[Floats] = deque(maxlen=32)
        self.max_faces = 0
        self.warnings: list[str] = []

    def push(self, frame: TimedFrame) -> list[TrackedFrame]:
        """Take a frame, and return those that are ready. The filter has no lag, so each waits for a few more fits."""
        if frame.time_s < self._updated_s + _INTERVALS_S[self._state]:
            self._pending.extend([frame] if self._fits else [])
            return []
        mesh = self._update(frame)
        if mesh:
            self._pending.append(frame)
            box = box_around(mesh.points[:, :2])
            self._fits.append(np.r_[frame.time_s, mesh.yaw_deg, box, mesh.rotation.ravel(), mesh.landmarks.ravel()])
            return self.flush(frame.time_s - _KERNEL_OFFSETS_S[-1])
        ready = self.flush(self._fits[-1][0]) if self._fits else []
        self._pending.clear()
        self._fits.clear()
        return ready

    def flush(self, until_s: float = math.inf) -> list[TrackedFrame]:
        """Return the waiting frames up to a time, by default all."""
        fits = np.array(self._fits)
        ready = []
        while self._pending and self._pending[0].time_s <= until_s:
            ready.append(_smooth(self._pending.popleft(), fits))
        return ready

    def track(self, frames: Iterable[TimedFrame]) -> Iterator[TrackedFrame]:
        """Yield the frames of a whole video in which the face is followed."""
        for frame in frames:
            yield from self.push(frame)
        yield from self.flush()

    def _update(self, frame: TimedFrame) -> Mesh | None:
        """Follow the face into this frame or else search for it, and decide when the next fit is due."""
        last = self._last
        mesh = self._finder.follow(frame.pixels, last.region) if last and self._state != "lost" else None
        if last and mesh:
            shift = np.linalg.norm((mesh.anchors - last.anchors).mean(axis=0)) / mesh.region.side
            elapsed_s = max(frame.time_s - self._updated_s, _INTERVALS_S["still"] / 2)
            self._state = "still" if shift < _MOVING_SIDES_PER_S * elapsed_s else "moving"
            if frame.time_s - self._searched_s >= _OTHERS_SEARCH_S:
                self._searched_s = frame.time_s
                self._remember_others(self._find(frame, tile_levels=1 if self._others else 0), mesh)
        else:
            mesh = self._reacquire(frame, last.region) if last else self._choose_first(frame)
            self._state = "moving" if mesh else "lost"
        self._last = mesh or last
        self._updated_s = frame.time_s
        return mesh

    def _choose_first(self, frame: TimedFrame) -> Mesh | None:
        # Between the tiled searches, a quick one tells whether anyone has appeared.
        if frame.time_s - self._searched_s < _TILED_SEARCH_S and (self._face or not self._find(frame, tile_levels=0)):
            return None
        self._searched_s = frame.time_s
        faces = self._find(frame, tile_levels=2)
        if len(faces) < (self._face or 1):
            return None
        from_left = sorted(faces, key=lambda face: face.region.centre[0])
        number = self._face or 1 + int(np.argmax([face.region.side for face in from_left]))
        if len(faces) > 1 and not self._face:
            choice = f"The largest was measured, number {number} from the left; --face N chooses another."
            self.warnings.append(f"There are {len(faces)} faces. {choice}")
        self._remember_others(faces, from_left[number - 1])
        return from_left[number - 1]

    def _reacquire(self, frame: TimedFrame, last: Region) -> Mesh | None:
        tiled = frame.time_s - self._searched_s >= _TILED_SEARCH_S
        if tiled:
            self._searched_s = frame.time_s
        faces = self._find(frame, tile_levels=2 if tiled else 0)
        faces += filter(None, [self._finder.acquire(frame.pixels, last)])
        candidates = [face for face in faces if self._is_nearest_to(last, face.region)]
        mesh = min(candidates, key=lambda face: face.region.distance(last), default=None)
        jumped = mesh and mesh.region.distance(last) > 1
        if jumped and self._others:
            mesh = None
        elif jumped:
            when = f"At {frame.time_s:.1f} s"
            self.warnings.append(f"{when} a face appeared elsewhere, and was taken for the same person.")
        self._remember_others(faces, mesh)
        return mesh

    def _is_nearest_to(self, last: Region, region: Region) -> bool:
        return all(region.distance(last) < region.distance(other) for other in self._others)

    def _find(self, frame: TimedFrame, tile_levels: int) -> list[Mesh]:
        faces = self._finder.find(frame.pixels, tile_levels)
        self.max_faces = max(self.max_faces, len(faces))
        return faces

    def _remember_others(self, faces: list[Mesh], own: Mesh | None) -> None:
        seen = [face.region for face in faces if not own or face.region.distance(own.region) > _SAME_FACE_SIDES]
        self._others = [*seen, *(old for old in self._others if all(old.distance(new) > 1 for new in seen))][:32]


def _smooth(frame: TimedFrame, fits: Floats) -> TrackedFrame:
    """Take a Gaussian mean of the line through the fits, whose rows hold a time, and then the track."""
    indices = np.arange(len(fits))
    positions = np.interp(frame.time_s + _KERNEL_OFFSETS_S, fits[:, 0], indices)
    weights = _KERNEL @ np.maximum(0, 1 - np.abs(positions[:, None] - indices))
    row = weights @ fits / weights.sum()
    return TrackedFrame(frame, row[14:].reshape(-1, 2), float(row[1]), box=row[2:5], rotation=row[5:14].reshape(3, 3))
