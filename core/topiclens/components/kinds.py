"""The kinds of component. Flags, run files, conformance checks and the scaffold follow this."""

from typing import Literal

import attrs

from topiclens import hookspecs

# Defaults are requested under this prefix, so that no other plugin can shadow one.
BUILTIN_PREFIX = "topiclens/"
# The default reporters of `Result.plot`, of a notebook and of `load_result`.
PLOT_REPORTER, NOTEBOOK_REPORTER, FILE_REPORTER = "figures", "html", "json"


def _split_names(names: str) -> tuple[str, ...]:
    return tuple(names.split())


@attrs.frozen
class Kind:
    """A component implements one of the first `alternatives` of `protocols`; the rest are optional.

    A kind with `defaults` is selected by its `key`: a flag, a keyword and a key of a run file. A
    run `takes` one component, several at once, or several in turn, which makes a grid.
    """

    name: str
    protocols: tuple[str, ...] = attrs.field(converter=_split_names)
    defaults: tuple[str, ...] = attrs.field(default="", converter=_split_names)
    takes: Literal["one", "several", "grid"] = "one"
    alternatives: int = 1
    key: str = attrs.field(default=attrs.Factory(lambda self: self.name, takes_self=True))

    @property
    def hook(self) -> str:
        return f"topiclens_{self.name}"

    @property
    def summary(self) -> str:
        return str(getattr(hookspecs, self.hook).__doc__)

    @property
    def default_specs(self) -> list[str]:
        return [BUILTIN_PREFIX + name for name in self.defaults]


_TABLE = (
    Kind("corpus", "CorpusReader"),
    Kind("truth", "TruthReader", "cells", key="truth_reader"),
    Kind(
        "model",
        "Model Predictor PredictorAttributes FastPredictor DecidingPredictor TorchPredictor "
        "ChecksTexts Metered Stamped",
        takes="several",
    ),
    Kind("meter", "Meter"),
    Kind(
        "metric",
        "Metric",
        "accuracy mean_absolute_error root_mean_squared_error changed score_shift failed "
        "calibration_error predicted precision recall f1",
        takes="several",
    ),
    Kind("attribution", "Attribution ChecksModels WritesNotes", "partition", takes="grid"),
    Kind("topics", "TopicSource ChecksInputs EstimatesTime", "clusters", takes="grid"),
    Kind("weighting", "Weighting Scorer", "mean", takes="grid"),
    Kind(
        "detector",
        "ScoreDetector Detector ConfirmsFindings ReadsColumns",
        "accuracy labels inputs slices shortcuts causal",
        takes="several",
        alternatives=3,
    ),
    Kind("tracer", "Tracer", "words"),
    Kind("table", "Table"),
    Kind("reporter", "Reporter Previews", "terminal csv json html", takes="several", key="report"),
    Kind("runner", "Runner", "local"),
    Kind("command", "Command"),
)
KINDS = {kind.name: kind for kind in _TABLE}
SELECTABLE_KINDS = tuple(kind for kind in _TABLE if kind.defaults)
