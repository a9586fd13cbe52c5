"""Running a backbone along a video of any length, in overlapping chunks, while the video is being decoded."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from rppg.faces.canonical.crops import Crop
from rppg.model.method_choice import SHIPPED_WEIGHTS, Method
from rppg.model.predictors import load_predictor
from rppg.signal.filters import standardize
from vision.geometry.quads import Floats

STEPS = 160  # of the BVP signal in one chunk, which has one frame more
BEAMFORMER_STEPS = 288  # It learns the noise from the whole chunk.
OVERLAP = 32
_MAX_QUEUED = 2


class NetworkThread:
    """Runs a method's network in a thread. Even the import of its runtime happens there, during the tracking."""

    def __init__(self, method: Method, device: str) -> None:
        self.framing = method.header.config.framing
        self.steps = BEAMFORMER_STEPS if method.header.config.backbone == "beamformer" else STEPS
        self.calibrated = method.weights == SHIPPED_WEIGHTS  # Only for these has the confidence been validated.
        self._pool = ThreadPoolExecutor(1)
        self.loaded = self._pool.submit(load_predictor, method, device)
        self._queue: deque[Future[Floats]] = deque()

    def submit(self, crops: list[Crop]) -> Future[Floats]:
        """Queue a chunk, and return its future BVP signal. This waits while the queue is full."""
        if len(self._queue) == _MAX_QUEUED:
            self._queue.popleft().result()
        self._queue.append(self._pool.submit(lambda: self.loaded.result()(crops)))
        return self._queue[-1]

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


class ChunkedBvp:
    """Collects the network's BVP signal for one stretch of crops without gaps."""

    def __init__(self, network: NetworkThread) -> None:
        self._network = network
        self._recent: deque[Crop] = deque(maxlen=network.steps + 1)
        self._chunks: dict[int, Future[Floats]] = {}  # by the step at which each ends
        self._steps = -1

    def add(self, crop: Crop) -> None:
        """Append a crop, and queue the chunk that it completes, if any."""
        shown = crop.face if crop.framed is None else crop.framed
        self._recent.append(crop._replace(face=shown, framed=None))
        self._steps += 1
        length = self._network.steps
        if self._steps >= length and (self._steps - length) % (length - OVERLAP) == 0:
            self._chunks = self._chunks_to_end()

    def finish(self) -> None:
        """Queue the last chunk and free the crops, because no more will come."""
        self._chunks = self._chunks_to_end()
        self._recent.clear()

    def keep_last(self, count: int) -> None:
        """Drop the chunks that end before the last `count` crops."""
        self._chunks = {end: chunk for end, chunk in self._chunks.items() if end > self._steps - count}

    def last(self, count: int) -> tuple[Floats, Floats | None]:
        """Return the BVP signal at the last `count` crops, and any confidence. A Hann ramp joins the chunks."""
        totals = np.zeros((3, count - 1))
        for end, chunk in self._chunks_to_end().items():
            bvp = chunk.result()
            from_edge = np.minimum(np.arange(len(bvp)), np.arange(len(bvp))[::-1]) + 0.5
            fade = np.sin(np.pi / 2 * np.minimum(1, from_edge / OVERLAP)) ** 2
            indices = np.arange(end - len(bvp), end) - (self._steps - count + 1)
            wanted = indices >= 0
            totals[:, indices[wanted]] += np.stack([fade * standardize(bvp), fade * bvp.std(), fade])[:, wanted]
        signal, confidence = np.pad(totals[:2] / totals[2], ((0, 0), (0, 1)), mode="edge")
        return signal, confidence if self._network.calibrated else None

    def _chunks_to_end(self) -> dict[int, Future[Floats]]:
        """Return the chunks, with one more that ends at the latest crop if none does."""
        if self._steps <= max(self._chunks, default=0):
            return self._chunks
        return self._chunks | {self._steps: self._network.submit(list(self._recent))}
