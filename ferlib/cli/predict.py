"""Predict the expression of every face in photos and videos."""

import argparse
import os
import signal
import sys
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ferlib.cli.predictions import Result
    from ferlib.recognizer import Recognizer

ErrorHandler = Callable[[object], None]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="a photo, a video or a directory")
    add("--videos", action="store_true", help="read the videos in a directory too")
    add("--model", metavar="NAME_OR_PATH", help="a shipped name, weights file or .onnx file")
    add("--factory", metavar="MODULE:FUNCTION", help="builds the network, if it is your own")
    add("--min-face-size", type=float, metavar="PIXELS", help="the smallest face height to find")
    add("--smoothing", type=float, default=0, metavar="DECAY", help="over a video's frames: 0 to 1")
    add("--json", action="store_true", help="print a line of JSON for each photo or frame")
    add("--csv", type=Path, metavar="FILE", help="also write a row for each face to a new file")
    add("--annotate", type=Path, metavar="DIRECTORY", help="also save copies with marked faces")


def run(args: argparse.Namespace) -> int:
    """Return 1 if any file could not be read or annotated, after processing all the others."""
    import numpy as np

    from ferlib.cli import predictions
    from ferlib.recognizer import DEFAULT_MODEL, Recognizer, VideoRecognizer

    errors: list[str] = []
    signals: list[int] = []

    def report_error(error: object) -> None:
        errors.append(str(error))
        print(f"ferlib: {error}", file=sys.stderr)

    def request_stop(signal_number: int, _frame: object) -> None:
        signals.append(signal_number)
        signal.signal(signal_number, signal.SIG_DFL)  # a second signal terminates immediately

    candidates = (file for path in args.paths for file in _list_files(path, args, report_error))
    if not (files := list({_make_absolute(file): file for file in candidates}.values())):
        return 1
    copies = _get_copy_paths(files, args.annotate) if args.annotate else {}
    for output in [args.csv, *copies.values()]:
        if output and os.path.lexists(output):
            raise FileExistsError(f"{output} already exists: remove it or choose another path")

    model = DEFAULT_MODEL if args.model is None else args.model
    recognizer = Recognizer(model, factory=args.factory)
    options = {"smoothing": args.smoothing, "min_face_size": args.min_face_size}
    VideoRecognizer(recognizer, **options).predict(np.zeros((1, 1)))  # validates the options
    format_result = predictions.format_json if args.json else predictions.format_text
    with ExitStack() as stack:
        for number in signal.SIGINT, signal.SIGTERM:  # stop between frames, with whole outputs
            stack.callback(signal.signal, number, signal.signal(number, request_stop))
        if args.csv:
            has_video = any(map(_is_video, files))
            table = predictions.open_csv(args.csv, recognizer.class_names, has_video)
            write_rows = stack.enter_context(table)
        for file in takewhile(lambda _: not signals, files):
            results = _predict_file(recognizer, file, options, signals, report_error)
            if copies:
                results = predictions.annotate_results(results, copies[file], report_error)
            with closing(results):
                for result in results:
                    if args.csv:
                        write_rows(result)
                    _print_escaped(format_result(result))
    return 128 + signals[0] if signals else int(bool(errors))


def _predict_file(
    recognizer: "Recognizer", file: Path, options: dict, signals: list, report_error: ErrorHandler
) -> "Generator[Result]":
    """One result for a photo, or one for each frame of a video, until an error or a signal."""
    from ferlib.cli.predictions import Result
    from ferlib.faces.video import read_frames
    from ferlib.recognizer import VideoRecognizer

    try:
        if _is_video(file):
            video_recognizer = VideoRecognizer(recognizer, **options)
            for frame in takewhile(lambda _: not signals, read_frames(file)):
                yield Result(file, video_recognizer.predict(frame.image), frame)
        else:
            yield Result(file, recognizer.predict(file, min_face_size=options["min_face_size"]))
    except (ValueError, OSError, ModuleNotFoundError) as error:
        if isinstance(error, ModuleNotFoundError) and error.name != "av":
            raise
        report_error(error)


def _list_files(path: Path, args: argparse.Namespace, report_error: ErrorHandler) -> list[Path]:
    """`path` itself, or a directory's photos. Videos are opt-in: a live photo has one too."""
    from ferlib.faces.images import IMAGE_SUFFIXES

    if not path.is_dir():
        return [path]
    files: list[Path] = []
    videos: list[Path] = []
    excluded = args.annotate and args.annotate.resolve()
    for directory, subdirectories, names in path.walk(on_error=report_error):
        subdirectories[:] = [
            name
            for name in subdirectories
            if name[0] != "." and (directory / name).resolve() != excluded
        ]
        visible = [directory / name for name in names if name[0] != "."]
        files += [file for file in visible if file.suffix.lower() in IMAGE_SUFFIXES]
        videos += filter(_is_video, visible)
    if args.videos:
        files += videos
    elif videos:
        print(f"ferlib: add --videos to read the videos in {path}", file=sys.stderr)
    if not files:
        report_error(f"{path} holds no photos{' or videos' if args.videos else ''}")
    return sorted(files)


def _is_video(file: Path) -> bool:
    from ferlib.faces.video import VIDEO_SUFFIXES

    return file.suffix.lower() in VIDEO_SUFFIXES


def _get_copy_paths(files: list[Path], output_directory: Path) -> dict[Path, Path]:
    """Each annotated copy's path. Subdirectories and suffixes are kept, so none can collide."""
    root = os.path.commonpath([_make_absolute(file).parent for file in files])
    copies = {}
    for file in files:
        suffix = "mp4" if _is_video(file) else "jpg"
        copies[file] = output_directory / f"{_make_absolute(file).relative_to(root)}.faces.{suffix}"
    return copies


def _make_absolute(file: Path) -> Path:
    return file.parent.resolve() / file.name


def _print_escaped(text: str) -> None:
    """Print `text`, escaping any character that the terminal's encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
