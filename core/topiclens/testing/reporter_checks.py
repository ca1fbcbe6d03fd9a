"""Checks for reporters."""

import io
import json
from contextlib import redirect_stdout
from pathlib import Path

from topiclens import api
from topiclens.common.output_directory import OutputFolder
from topiclens.output.result_file import result_document
from topiclens.stages.result.result import Result
from topiclens.testing.material import AWKWARD, TEXTS, LinearModel, Themes
from topiclens.testing.subject import Subject, register_check, require

_SCRIPT, _ESCAPE = "<script>alert(1)</script>", "\x1b[2J"


def _build_result(subject: Subject, *names: str, topics: Themes | None = None) -> Result:
    models = {name: LinearModel(power=1 + 4 * index) for index, name in enumerate(names)}
    options = {"topics": topics or Themes(), "cache": subject.directory / "store"}
    (result,) = api.grid([*TEXTS, *AWKWARD], models, **options).results.values()
    return result


def _capture_report(subject: Subject, result: Result) -> dict[str, bytes]:
    """Report `result`, and return each file's content by name, with stdout under the empty name."""
    directory = subject.create_directory()
    with redirect_stdout(io.StringIO()) as stdout:
        subject.component.report(result, OutputFolder(directory))
    files = filter(Path.is_file, directory.rglob("[!.]*"))
    contents = {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}
    return contents | {"": stdout.getvalue().encode()}


@register_check("reporter", "declared_files")
def check_declared_files(subject: Subject) -> None:
    """Check `subject`: it writes or prints something, and writes only the declared `files`."""
    outputs = _capture_report(subject, _build_result(subject, "first", "second"))
    require(any(outputs.values()), "nothing was written or printed")
    undeclared = outputs.keys() - {"", *subject.component.files}
    require(not undeclared, f"`files` does not name {sorted(undeclared)}")


@register_check("reporter", "one_model")
def check_single_model(subject: Subject) -> None:
    """Check `subject`: the reporter accepts a result with one model."""
    _capture_report(subject, _build_result(subject, "only"))


@register_check("reporter", "awkward_text")
def check_edge_case_texts(subject: Subject) -> None:
    """Check `subject`: markup, formulas and control codes are escaped in HTML, CSV and stdout."""
    topics = Themes(names=(_SCRIPT, "=1+1", f"{_ESCAPE} $x^$ %_& |"))
    result = _build_result(subject, _SCRIPT, _ESCAPE, topics=topics)
    for name, content in _capture_report(subject, result).items():
        text = content.decode(errors="replace")
        if name.endswith((".html", ".svg")):
            require(_SCRIPT not in text, f"{name} contains a name as markup")
        elif name.endswith(".csv"):
            cells = text.replace('"', "").replace("\n", ",").split(",")
            has_formula = any(cell.startswith("=") and cell[1:].strip() for cell in cells)
            require(not has_formula, f"{name} contains a formula")
        elif not name:
            require(_ESCAPE not in text, "an escape reached the terminal: use topiclens.printable")


@register_check("reporter", "inputs_unchanged")
def check_inputs_unchanged(subject: Subject) -> None:
    """Check `subject`: `report` does not modify the result, which the next reporter reads."""
    result = _build_result(subject, "first", "second")
    before = json.dumps(result_document(result))
    _capture_report(subject, result)
    require(json.dumps(result_document(result)) == before, "report changed the result")
