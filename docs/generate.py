"""Writes the reference pages from the code: `make docs`."""

import ast
import inspect
import re
from pathlib import Path

import attrs

import topiclens
from topiclens import testing, toolkit
from topiclens.common import jackknife
from topiclens.components.registry import Registry
from topiclens.config.settings import Settings
from topiclens.interfaces import scored, values
from topiclens.stages.predictions import metrics
from topiclens.stages.result import result
from topiclens.stages.topic_statistics import sections
from topiclens.toolkit import list_option_rows

PIPE = r"\|"
NOTICE = "Generated from the code by `make docs`."
CONVENTIONS = """\
- `Floats`, `Ints` and `Masks` are numpy arrays of float64, int64 and bool.
- "Texts by labels" is an array's shape: a row for each text and a column for each label.
- An *index* (`place` in some names) is 0-based, into a list such as the sample's texts. The sample
  is in random order, so a text's index is not its *data row*, which is its 0-based row in the data.
- A kind's first Protocol is the one to follow. The others are what it returns, or are optional.
- Classes that a plugin builds or is handed are in `topiclens`. Those that it reaches only through a
  result or an analysis, such as `Attributed`, need no import."""
SECTIONS = {
    "Values for components": "Component Corpus Text Tokens Item Variants Fingerprint LoadedModel "
    "Traits Explanation TopicRequest Topics Chunk Layout Task Failure OutputFolder TopiclensError "
    "TruthRequest TruthColumn CostRequest Measurement TrainingSource",
    "Values for detectors": "ScoreRequest DetectionRequest Detection Finding CausalCheck "
    "Replicates",
    "Values for detectors and reporters": "Scored ModelScores Analysis Attributed Truth Assignment "
    "Section Importances Differences WordDifferences Disagreements Interval AnalysisView",
    "Values for reporters": "Result View Gate Trace Counts FailedText Method LocalExplanation "
    "SideBySide Reading Grid MetricValue",
}
# Reached through a result, and never imported.
PARTS = (values, sections, jackknife, result, scored, metrics)
NAMES = {
    "Floats": "A numpy array of float64.",
    "Ints": "A numpy array of int64.",
    "Masks": "A numpy array of bool.",
    "Activation": "What scores are: `softmax` or `sigmoid` probabilities, `logit`, or `none`.",
    "Problem": "What a model predicts: `single-label`, `multi-label` or `regression`.",
    "Diagnostics": "What an attribution noted of each text: an array for each name.",
    "TrainingIndex": "A function from findings to their traces.",
    "__version__": "The version of the package.",
    "API_VERSION": "The version of the plugin API.",
    "hookimpl": "The decorator that marks a hook.",
}
TOOLKIT_NAMES = {
    "Store": "The store at a directory: its `path`, `get_size()` and `clear_entries()`.",
    "KINDS": "The kinds of component, by name.",
    "jackknife": "Intervals and tests: see below.",
    "metrics": "Figures from scores: see below.",
}
JACKKNIFE = (
    "assign_blocks mean from_sums interval standard_error freedom p_of_zero p_value "
    "false_discovery_rates with_unseen ratio sum_by"
)
TESTING_NAMES = {
    "CHECKS": "Each kind's checks, by name.",
    "TEXTS": "Made-up reviews.",
    "AWKWARD": "Texts with emoji, other scripts and markup.",
    "LABELS": "The labels of `LinearModel`.",
    "WEIGHTS": "Its word weights.",
}


def _get_docstring_line(documented):
    return " ".join((inspect.getdoc(documented) or "").split())


def _format_table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cell.replace('|', PIPE) for cell in row)} |" for row in lines)


def _format_options(cls):
    rows = [(f"`{name}`", *cells) for name, *cells in list_option_rows(cls)]
    return [_format_table(["Option", "Takes", "Default", "Meaning"], rows)] if rows else []


def _parse_source(definition):
    return ast.parse(inspect.getsource(definition)).body[0]


def _format_signature(node):
    """Return the signature of the method `node`, or the type of a property."""
    if any("property" in ast.unparse(element) for element in node.decorator_list):
        return f"`{node.name}: {ast.unparse(node.returns)}`"
    arguments = re.sub(r"^(self|cls)(, |$)", "", ast.unparse(node.args))
    call = f"`{node.name}({arguments}) -> {ast.unparse(node.returns)}`"
    return re.sub(r"(?<!=)'([A-Z][^']*)'", r"\1", call).replace("'pd.DataFrame'", "pd.DataFrame")


def _format_class(cls):
    yield from (f"### {cls.__name__}", inspect.getdoc(cls))
    fields, rows = [], []
    for node in _parse_source(cls).body:
        if isinstance(node, ast.AnnAssign) and not node.target.id.startswith("_"):
            field = attrs.fields_dict(cls).get(node.target.id) if attrs.has(cls) else None
            value = field.default if field else attrs.NOTHING
            default = "" if value is attrs.NOTHING else f" = `{value!r}`"
            if isinstance(value, attrs.Factory):
                default = " (optional)"
            fields.append(f"`{node.target.id}: {ast.unparse(node.annotation)}`" + default)
        elif isinstance(node, ast.FunctionDef) and node.name[0] != "_" and ast.get_docstring(node):
            rows.append((_format_signature(node), " ".join(ast.get_docstring(node).split())))
    yield from [f"Fields: {', '.join(fields)}."] if fields else []
    yield from [_format_table(["Member", "Meaning"], rows)] if rows else []


def generate_components_page():
    yield from (
        "# Components and options",
        NOTICE,
        "## Settings of a run",
        _get_docstring_line(Settings),
    )
    yield from _format_options(Settings)
    for kind in toolkit.KINDS:
        yield f"## {kind}"
        for entry in Registry().list_entries(kind):
            if entry.provider == "topiclens":
                yield from (f"### `{entry.component.name}`", inspect.getdoc(entry.load_class()))
                yield from _format_options(entry.load_class())


def _find_class(name):
    modules = (topiclens,) if name in topiclens.__all__ else PARTS
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def _format_functions(module, names, descriptions=None):
    """Return a table of the documented functions in `names` of `module`, and of `descriptions`."""
    functions = [inspect.unwrap(getattr(module, name)) for name in names]
    rows = [
        (_format_signature(_parse_source(function)), _get_docstring_line(function))
        for function in functions
        if inspect.isfunction(function) and function.__doc__ and function.__name__ in names
    ]
    rows += [(f"`{name}`", meaning) for name, meaning in (descriptions or {}).items()]
    return _format_table(["Name", "Meaning"], rows)


def generate_interfaces_page():
    yield "# Hooks, Protocols and values"
    yield from (f"{NOTICE} [Plugins](plugins.md) has the tutorials.", CONVENTIONS)
    for kind in toolkit.KINDS.values():
        yield from (f"## {kind.name}", f"Hook: `{kind.hook}()`. {kind.summary}")
        for name in kind.protocols:
            yield from _format_class(getattr(topiclens, name))
        yield f"### Checks for {kind.name}"
        checks = [
            (f"`{name}`", _get_docstring_line(check).removeprefix("Check `subject`: "))
            for name, check in testing.CHECKS[kind.name].items()
        ]
        yield _format_table(["Check", "Requirement"], checks)
    for title, names in SECTIONS.items():
        yield f"## {title}"
        for name in names.split():
            yield from _format_class(_find_class(name))
    yield from (
        "## Functions",
        "In `topiclens`.",
        _format_functions(topiclens, topiclens.__all__, NAMES),
    )
    yield from ("## The toolkit", f"In `topiclens.toolkit`. {_get_docstring_line(toolkit)}")
    yield _format_functions(toolkit, toolkit.__all__, TOOLKIT_NAMES)
    yield from (
        "### The jackknife",
        _get_docstring_line(jackknife),
        _format_functions(jackknife, JACKKNIFE.split()),
    )
    yield from (
        "### Metrics",
        _get_docstring_line(metrics),
        _format_functions(metrics, ["change", "lost", "growth_to_settle", "mean_of", "errors_of"]),
    )
    yield from (*_format_class(metrics.Change), *_format_class(metrics.Figure))
    yield from ("## The conformance kit", "In `topiclens.testing`.")
    yield _format_functions(testing, testing.__all__, TESTING_NAMES)
    yield from _format_class(testing.Example)
    yield from _format_class(testing.LinearModel)


def build_pages():
    parts_by_page = {
        "components.md": generate_components_page(),
        "interfaces.md": generate_interfaces_page(),
    }
    return {
        name: re.sub(r"\| default ", "| ", "\n\n".join(parts)) + "\n"
        for name, parts in parts_by_page.items()
    }


if __name__ == "__main__":
    for file, text in build_pages().items():
        Path(__file__).with_name(file).write_text(text, encoding="utf-8")
