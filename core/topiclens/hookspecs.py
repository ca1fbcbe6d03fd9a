"""The hooks that a plugin can implement: one for each kind of component.

A plugin marks `topiclens_KIND` with `@topiclens.hookimpl` and returns `Component` records. Each
hook is called once, when the registry is built, so it should import nothing slow.
"""
# mypy: disable-error-code="empty-body"

from collections.abc import Callable, Iterable

import attrs
import pluggy

hookspec = pluggy.HookspecMarker("topiclens")
hookimpl = pluggy.HookimplMarker("topiclens")

# Incremented when a plugin written for an earlier version could stop working.
API_VERSION = 1


@attrs.frozen(kw_only=True)
class Component:
    """A `name` for the attrs class `target`, which is imported on first use.

    `claims` are globs for the specs that it accepts as its `source` option (a directory ends in
    `/`), and `types` are globs for the classes of live objects. The longest match wins. A file with
    the `signature` in its first 256 bytes is accepted whatever its name.
    `example` is a function, or its `module:function`, from a temporary directory to the
    `topiclens.testing.Example` that the component is checked with.
    With a `version`, stored values are valid until it changes. Without one, any edit or upgrade of
    the plugin invalidates them.
    `phrase` is its name in a methods paragraph, and `citation` is the BibTeX entry to cite.
    """

    name: str
    target: str | type
    summary: str = ""
    claims: tuple[str, ...] = attrs.field(default=(), converter=tuple)
    types: tuple[str, ...] = attrs.field(default=(), converter=tuple)
    signature: str = ""
    example: str | Callable[..., object] | None = None
    version: int | str | None = None
    phrase: str = ""
    citation: str = ""


@hookspec
def topiclens_corpus() -> Iterable[Component]:
    """Return `CorpusReader` components, which turn a file or an object into texts and columns."""


@hookspec
def topiclens_truth() -> Iterable[Component]:
    """Return `TruthReader` components, which parse the cells of `--truth-column`."""


@hookspec
def topiclens_model() -> Iterable[Component]:
    """Return `Model` components, which load a predictor that turns texts into scores."""


@hookspec
def topiclens_meter() -> Iterable[Component]:
    """Return `Meter` components, which count a run's paid calls. Every installed one is used."""


@hookspec
def topiclens_metric() -> Iterable[Component]:
    """Return `Metric` components, which compute the rows of `metrics.csv` from predictions."""


@hookspec
def topiclens_attribution() -> Iterable[Component]:
    """Return `Attribution` components, which give each word a value for each label."""


@hookspec
def topiclens_topics() -> Iterable[Component]:
    """Return `TopicSource` components, which give P(topic given word)."""


@hookspec
def topiclens_weighting() -> Iterable[Component]:
    """Return `Weighting` components, which turn word values into global topic scores."""


@hookspec
def topiclens_detector() -> Iterable[Component]:
    """Return detector components, which turn scores and word values into findings."""


@hookspec
def topiclens_tracer() -> Iterable[Component]:
    """Return `Tracer` components, which look findings up in `--training-data`."""


@hookspec
def topiclens_table() -> Iterable[Component]:
    """Return `Table` components, which `Result.table` finds by name."""


@hookspec
def topiclens_reporter() -> Iterable[Component]:
    """Return `Reporter` components, which write a result to files or the terminal."""


@hookspec
def topiclens_runner() -> Iterable[Component]:
    """Return `Runner` components, which execute attribution tasks."""


@hookspec
def topiclens_command() -> Iterable[Component]:
    """Return `Command` components, which are subcommands of `topiclens`."""
