"""Videos whose frames a pose file refers to by number."""

from pathlib import Path
from typing import NamedTuple

from vision.core.errors import InputError
from vision.data.captures.assembly import FoundImage, Images, Unusable
from vision.data.captures.record import StoredPixels
from vision.io.images import ImageHeader
from vision.io.video import VideoReader


class PosedVideo(NamedTuple):
    """What is known of a video without decoding more than its first frame."""

    path: Path
    header: ImageHeader
    frame_count: int
    span_s: float | None  # From the first frame to the last, if the frames have timestamps.

    def image(self, index: int) -> FoundImage | Unusable:
        """Return the frame of that number, counted from 0."""
        if not 0 <= index < self.frame_count:
            return Unusable(f"that are not among the video's {self.frame_count}")
        return FoundImage(f"{self.path.stem}_{index:05d}", StoredPixels(self.path, index, upright=True), self.header)


def probe_video(path: Path) -> PosedVideo:
    """Read a video's size and count its frames."""
    with VideoReader(path) as reader:
        header = reader.header()
        if header.rotated_90:  # Unlike photographs, videos are posed from frames that a tool has already made upright.
            header = header._replace(size_hw=header.size_hw[::-1])
        return PosedVideo(path, header, len(reader.timestamps), reader.span_s())


def probe_posed_frames(path: Path, pose_count: int, pose_file: Path) -> Images:
    """Return all frames of a video that must have one for each pose. With any other count, the pairing is unknown."""
    video = probe_video(path)
    if video.frame_count != pose_count:
        raise InputError(
            f"{path} has {video.frame_count} frames, but {pose_file} has {pose_count} poses for it. "
            "Copy the video again, or convert it without changing its frame rate."
        )
    return [video.image(index) for index in range(pose_count)]
