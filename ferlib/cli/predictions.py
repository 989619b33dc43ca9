"""The faces of a photo or a video's frame as text, JSON, CSV rows or an annotated copy."""

import csv
import io
import json
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ferlib.faces.images import open_image
from ferlib.faces.video import Frame, open_video_writer
from ferlib.files import write_atomically
from ferlib.recognizer import Face

BOX_COLUMNS = ("left", "top", "right", "bottom")
FIRST_COLUMNS = ("file", "face", *BOX_COLUMNS, "expression")
VIDEO_COLUMNS = ("frame", "time", "track_id")
FACE_COLUMNS = ("score", "yaw")
COLOUR = "#ffd43b"


class Result(NamedTuple):
    file: Path
    faces: list[Face]
    frame: Frame | None = None  # None for a photo


def format_text(result: Result) -> str:
    """A line for each face."""
    file, faces, frame = result
    source = f"{file} frame {frame.number} ({frame.time:.3f} s)" if frame else file
    lines = [
        f"{source}: {format_label(face)} at {tuple(map(round, face.box))}"
        + ("" if face.track_id is None else f", track {face.track_id}")
        for face in faces
    ]
    return "\n".join(lines) or f"{source}: no face"


def format_json(result: Result) -> str:
    """One line that holds all of the image's faces."""
    faces = list(map(serialize_face, result.faces))
    return json.dumps({"file": str(result.file), **_serialize_frame(result.frame), "faces": faces})


def format_label(face: Face) -> str:
    return f"{face.expression} {face.probabilities[face.expression]:.0%}"


def serialize_face(face: Face) -> dict:
    return {
        "box": face.box.round(1).tolist(),
        "landmarks": face.landmarks.round(1).tolist(),
        "expression": face.expression,
        "probabilities": {name: round(value, 4) for name, value in face.probabilities.items()},
        "score": round(face.score, 4),
        "yaw": round(face.yaw, 1),
    } | ({} if face.track_id is None else {"track_id": face.track_id})


@contextmanager
def open_csv(path: Path, class_names: Sequence[str], has_video: bool) -> Iterator[Callable]:
    """Yield a function that writes and flushes a result's rows: one a face, or one with none."""
    reserved = {*FIRST_COLUMNS, *VIDEO_COLUMNS, *FACE_COLUMNS}
    prefix = "p_" if reserved.intersection(class_names) else ""  # a class may be named "left"
    class_columns = [_escape_formula(prefix + name) for name in class_names]
    columns = [*FIRST_COLUMNS, *class_columns, *VIDEO_COLUMNS * has_video, *FACE_COLUMNS]

    def write_rows(result: Result) -> None:
        name = str(result.file)
        if not (result.file.is_absolute() or name[0].isalnum() or name[0] == "."):
            name = f"./{name}"  # the same file, but not a spreadsheet formula
        rows = [
            face
            | {"face": number, "expression": _escape_formula(face["expression"])}
            | dict(zip(BOX_COLUMNS, face["box"], strict=True))
            | dict(zip(class_columns, face["probabilities"].values(), strict=True))
            for number, face in enumerate(map(serialize_face, result.faces), start=1)
        ]
        source = {"file": name} | _serialize_frame(result.frame)
        table.writerows(row | source for row in rows or [{}])
        file.flush()

    path.parent.mkdir(parents=True, exist_ok=True)
    # Excel reads a file as UTF-8 only if it starts with a byte-order mark.
    with path.open("x", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        table = csv.DictWriter(file, columns, extrasaction="ignore", quoting=csv.QUOTE_NONNUMERIC)
        table.writeheader()
        yield write_rows


def annotate_results(
    results: Iterator[Result], path: Path, report_error: Callable
) -> Generator[Result]:
    """Yield every result, and draw it into a copy at `path`. A failed copy leaves no file."""
    try:
        with ExitStack() as stack:
            for index, result in enumerate(results):
                yield result
                if index == 0:
                    temporary = stack.enter_context(write_atomically(path))
                if frame := result.frame:
                    if index == 0:
                        write_frame = stack.enter_context(open_video_writer(temporary))
                    write_frame(np.asarray(annotate(frame.image, result.faces)), frame.time)
                else:
                    annotated = annotate(open_image(result.file), result.faces)
                    content = io.BytesIO()  # given a file, Pillow ignores a short write
                    annotated.save(content, "JPEG", quality=90)
                    temporary.write_bytes(content.getvalue())
    except (OSError, ValueError) as error:
        report_error(f"cannot write {path}: {getattr(error, 'strerror', None) or error}")
        yield from results


def annotate(image: np.ndarray, faces: Sequence[Face]) -> Image.Image:
    """A copy of a uint8 RGB image with each face's box, landmarks and label drawn on it."""
    annotated = Image.fromarray(image)
    draw = ImageDraw.Draw(annotated)
    for face in faces:
        left, top, right, bottom = face.box.tolist()
        line_width, font_size = max(1, round((bottom - top) / 80)), max(10, (bottom - top) / 9)
        draw.rectangle((left, top, right, bottom), outline=COLOUR, width=line_width)
        for point in face.landmarks.tolist():
            draw.circle(point, line_width, fill=COLOUR)
        track = "" if face.track_id is None else f" #{face.track_id}"
        font, text = ImageFont.load_default(font_size), f"{track} {format_label(face)} "
        width, height = font.getlength(text), 1.3 * font_size
        x, y = max(0, min(left, annotated.width - width)), max(0, top - height)
        draw.rectangle((x, y, x + width, y + height), fill=COLOUR)
        draw.text((x, y), text, fill="black", font=font)
    return annotated


def _serialize_frame(frame: Frame | None) -> dict[str, float]:
    return {"frame": frame.number, "time": round(frame.time, 6)} if frame else {}


def _escape_formula(text: str) -> str:
    """Prefix an apostrophe to `text` if a spreadsheet would evaluate it."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
