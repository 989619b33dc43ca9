"""Load the learner's answers from an earlier lesson's saved notebook."""

import ast
import importlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import nbformat

from fercourse.exercises import Exercise

DEFINITION_TYPES = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef)


def load_saved_answers(path: str | Path) -> dict[str, Any]:
    """Return the answer to each exercise in the notebook at `path`, by the name of its check.

    Only imports, functions and classes are executed. An answer that is missing or fails its check
    is replaced by the reference solution, as it is in that lesson.
    """
    module = importlib.import_module(f"fercourse.lesson{Path(path).name[:2]}.checks")
    checks = {
        each.exercise_id: each for each in vars(module).values() if isinstance(each, Exercise)
    }
    answers = {check.name: check.reference for check in checks.values()}
    cells = nbformat.read(path, as_version=4).cells if Path(path).exists() else []
    namespace: dict[str, Any] = {"__name__": "__main__"}
    for cell in (cell for cell in cells if cell.cell_type == "code"):
        with suppress(Exception):  # an unfinished cell leaves its answer undefined
            statements = [s for s in ast.parse(cell.source).body if isinstance(s, DEFINITION_TYPES)]
            exec(compile(ast.Module(list(statements), []), str(path), "exec"), namespace)
        if check := checks.get(cell.metadata.get("exercise_id")):
            name = check.reference.__name__
            if check.evaluate(namespace.get(name)).status == "correct":
                answers[check.name] = namespace[name]
            namespace[name] = answers[check.name]
    return answers
