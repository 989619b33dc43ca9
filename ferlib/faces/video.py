"""Read a video as upright RGB images, one frame at a time, and write such frames back.

PyAV does the decoding. It is optional, so it is imported only when a video is opened.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

# Lower case: compare with `path.suffix.lower()`.
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".mts", ".m2ts"}
)
MAX_MEGAPIXELS = 40  # 8K is 35. A decoder holds many frames at once, so a photo may be larger
_TOO_LARGE = f"over the limit of {MAX_MEGAPIXELS} megapixels"
_NOT_A_VIDEO = "not a video, or a damaged one"
_OPTIONS = {
    # FFmpeg probes the contents, and would fetch the URLs in a playlist named clip.mp4.
    "format_whitelist": "mov,matroska,avi,mpegts",
    "protocol_whitelist": "none",
    "max_pixels": str(MAX_MEGAPIXELS * 10**6),  # it decodes a little even while opening a file
    "fflags": "-genpts",  # the timestamps that PyAV generates for an AVI file are out of order
}
_DURATION_TOLERANCE = 0.5  # seconds by which an intact file may be shorter than it declares
_TIME_BASE = Fraction(1, 90_000)  # seconds per timestamp unit in a written video


@dataclass(frozen=True, eq=False)
class Frame:
    """One frame of a video, as a player displays it."""

    number: int  # from 0
    time: float  # seconds since the first frame; phones do not space their frames evenly
    image: np.ndarray  # uint8 RGB (height, width, 3), upright, with square pixels


def read_frames(path: str | os.PathLike) -> Iterator[Frame]:
    """Every frame of a local file. Damage raises `ValueError` after the decodable frames."""
    try:
        import av
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            f"cannot read {path}: video needs PyAV. Run: pip install av", name="av"
        ) from None

    frame_count = 0
    with Path(path).open("rb") as file:  # given a name, FFmpeg might parse it as a URL
        try:
            with av.open(file, "r", options=_OPTIONS) as video:
                for frame in _iterate_frames(video):
                    yield frame
                    frame_count += 1
        except (av.FFmpegError, OSError, ValueError) as error:
            location = f"{path} past frame {frame_count - 1}" if frame_count else path
            cause = str(error)
            if isinstance(error, av.FFmpegError | OSError):
                cause = "it is damaged or cut short" if frame_count else _NOT_A_VIDEO
            raise ValueError(f"cannot read {location}: {cause}") from error


def _iterate_frames(video: Any) -> Iterator[Frame]:
    stream = _get_video_stream(video)
    start, first_corrupt = None, None
    for number, frame in enumerate(_decode_stream(video, stream)):
        if (timestamp := frame.best_effort_timestamp) is None:
            timestamp = (start or 0) + number / (stream.guessed_rate * stream.time_base)
        start = timestamp if start is None else start
        if frame.is_corrupt and first_corrupt is None:  # concealed by the decoder, so continue
            first_corrupt = number
        time = float((timestamp - start) * stream.time_base)
        yield Frame(number, time, _convert_frame(frame, float(stream.sample_aspect_ratio or 1)))
    if start is None:
        raise ValueError("it has no frames")
    if first_corrupt is not None:
        raise ValueError(f"frame {first_corrupt} is damaged, and others may be")


def _get_video_stream(video: Any) -> Any:
    from av.stream import Disposition

    streams = [s for s in video.streams.video if not s.disposition & Disposition.attached_pic]
    if not streams:
        raise ValueError("it has no video track")
    if (decoder := streams[0].codec_context) is None:
        raise ValueError("FFmpeg has no decoder for it")
    if not 0 < decoder.width * decoder.height <= MAX_MEGAPIXELS * 1e6:  # 0 if FFmpeg refused it
        raise ValueError(f"its frames are damaged, or {_TOO_LARGE}")
    decoder.options = {"max_pixels": _OPTIONS["max_pixels"]}  # the size can change mid-stream
    return streams[0]


def _decode_stream(video: Any, stream: Any) -> Iterator[Any]:
    """The stream's frames. FFmpeg treats truncation as the end, so check the declared duration."""
    packet_count, end = 0, 0.0
    for packet in video.demux():  # audio too, which can be longer than the video
        if packet.size == 0:
            continue
        if (timestamp := packet.dts if packet.pts is None else packet.pts) is not None:
            end = max(end, float((timestamp + (packet.duration or 0)) * packet.time_base))
        if packet.stream_index == stream.index:
            if packet.is_corrupt:
                raise ValueError("it is damaged or cut short")
            packet_count += 1
            yield from stream.decode(packet)
    if _is_truncated(video, stream, packet_count, end):
        raise ValueError("it is cut short")
    yield from stream.decode(None)  # flush the frames buffered for reordering


def _is_truncated(video: Any, stream: Any, packet_count: int, seconds: float) -> bool:
    """Whether the file declares more than was read. Each container declares it differently."""
    if "mov" in video.format.name:
        return packet_count < len(stream.index_entries)
    if "avi" in video.format.name:
        return seconds + _DURATION_TOLERANCE < stream.frames * stream.time_base
    declared = video.duration_estimation_method == "stream" and video.duration
    return bool(declared) and seconds + _DURATION_TOLERANCE < declared / 1e6


def _convert_frame(frame: Any, pixel_aspect_ratio: float) -> np.ndarray:
    """The frame scaled to square pixels, then rotated and mirrored as its metadata says."""
    width = max(1, round(frame.width * pixel_aspect_ratio))
    if width * frame.height > MAX_MEGAPIXELS * 1e6:
        raise ValueError(f"{width}x{frame.height} is {_TOO_LARGE}")
    image = frame.to_ndarray(format="rgb24", width=width)
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        # It maps (x, y) to (ax + cy, bx + dy). An angle alone would invert a mirrored video.
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
        if abs(b) > abs(a):
            image, a, d = image.swapaxes(0, 1), c, b
        image = image[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return np.ascontiguousarray(image)


@contextmanager
def open_video_writer(path: Path) -> Iterator[Callable[[np.ndarray, float], None]]:
    """Yield a function that adds an RGB image, at a time in seconds, to a new silent MP4 file."""
    import av

    with path.open("xb") as file, av.open(file, "w", format="mp4") as video:
        stream: Any = video.add_stream("h264", options={"preset": "veryfast"})
        encoder, last_timestamp = stream.codec_context, -1
        encoder.time_base, encoder.max_b_frames = _TIME_BASE, 0

        def write_frame(image: np.ndarray, time: float) -> None:
            nonlocal last_timestamp
            if last_timestamp < 0:  # H.264 needs even sides
                encoder.height, encoder.width = (side + side % 2 for side in image.shape[:2])
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            last_timestamp = max(last_timestamp + 1, round(time / _TIME_BASE))
            frame.pts, frame.time_base = last_timestamp, _TIME_BASE
            video.mux(stream.encode(frame))

        try:
            yield write_frame
        finally:
            if last_timestamp >= 0:
                video.mux(stream.encode(None))
