"""The Protocols that the core calls on each kind of component."""

import argparse
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from numpy.typing import ArrayLike

from topiclens.interfaces.findings import CausalCheck, Detection, Finding, TrainingIndex
from topiclens.interfaces.scored import Scored
from topiclens.interfaces.values import (
    Activation,
    Chunk,
    Corpus,
    Diagnostics,
    Explanation,
    Fingerprint,
    Floats,
    Item,
    Layout,
    Problem,
    Topics,
    Traits,
    Variants,
)

if TYPE_CHECKING:
    import pandas as pd

    from topiclens.common.output_directory import OutputFolder
    from topiclens.models.failures import Failure
    from topiclens.models.loaded_model import LoadedModel
    from topiclens.pipeline.cost import CostRequest
    from topiclens.stages.attributions.tasks import Task
    from topiclens.stages.dataset.preparation import TrainingSource
    from topiclens.stages.dataset.truth_request import TruthColumn, TruthRequest
    from topiclens.stages.findings.requests import DetectionRequest, ScoreRequest
    from topiclens.stages.predictions.metrics import Measurement
    from topiclens.stages.result.result import Result
    from topiclens.stages.topic_statistics.fitting import TopicRequest


@runtime_checkable
class CorpusReader(Protocol):
    """Turns a file or an object into texts."""

    def read(self, text_column: str | None, columns: Sequence[str]) -> Corpus:
        """Return the texts in `text_column`, and the metadata `columns` under those names."""


@runtime_checkable
class TruthReader(Protocol):
    """Parses the column of true labels."""

    def read_truth(self, request: "TruthRequest") -> "TruthColumn":
        """Return the truth of each data row of `request.corpus`. Raise if it is ambiguous."""


class Predictor(Protocol):
    """A model that is ready to score texts. It may also have any of `PredictorAttributes`."""

    @property
    def labels(self) -> Sequence[str] | None:
        """The name of each score. None names them `0`, `1`, ..."""

    @property
    def activation(self) -> Activation:
        """What the scores are: `softmax` or `sigmoid` probabilities, `logit`, or `none`."""

    @property
    def fingerprint(self) -> Fingerprint:
        """The identity under which its values are stored."""

    def predict(self, texts: list[str]) -> ArrayLike:
        """Return full-precision scores, `texts` by labels. The empty text must be accepted."""

    def fits(self, text: str) -> bool:
        """Return whether the model reads `text` without truncation."""


class PredictorAttributes(Protocol):
    """The optional attributes of a predictor. One that subclasses this inherits the defaults.

    `mask_token` replaces a masked word, and None selects "...". With no `problem`, it is inferred
    from the activation and the scores. `truncation_side` is `left` if the model reads the end of a
    long text. `is_slow` is true if a sentence takes a millisecond or more.
    """

    mask_token: str | None = None
    problem: Problem | None = None
    truncation_side: str = "right"
    is_slow: bool = False


@runtime_checkable
class FastPredictor(Protocol):
    """A predictor with a fast path for many variants of each text."""

    def predict_variants(self, requests: Sequence[Variants]) -> ArrayLike:
        """Return scores for every mask of `requests`, in order. Precision may be reduced."""


@runtime_checkable
class DecidingPredictor(Protocol):
    """A predictor whose predictions need not follow from its scores, such as by a threshold."""

    def predict_with_decisions(self, texts: list[str]) -> tuple[ArrayLike, ArrayLike]:
        """Return the scores of `texts`, and same-shaped booleans: true for a predicted label."""


@runtime_checkable
class TorchPredictor(Protocol):
    """A predictor that exposes its unmodified torch module and tokenizer, for gradients and tokens.

    The module is in evaluation mode, and its weights take no gradient. Inputs go on its device.
    """

    module: Any
    tokenizer: Any

    def encode(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """Return the token ids of `text`, and their spans: (0, 0) for special tokens."""

    def forward(self, ids: Any, embeddings: Any = None) -> Any:
        """Return differentiable scores, texts by labels, for `ids`, a tensor of equally long rows.

        They are on the scale of `predict`. `embeddings`, as from `module.get_input_embeddings()`,
        replace only the word embeddings of `ids`: positions and pooling follow `ids`.
        """


@runtime_checkable
class ChecksTexts(Protocol):
    """A predictor that adds notes to every report, or that can reject the run's texts."""

    def notes(self, texts: list[str]) -> Iterable[str]:
        """Return sentences that follow the model's name, from a few of the run's `texts`."""


@runtime_checkable
class Metered(Protocol):
    """A predictor that pays one call for each text, so that each of its answers is stored.

    A run says how many calls it needs, and does not start if that is over `max_calls`. A
    later run reuses the answers only if the fingerprint is `declared`, and a few of them repeat
    within `tolerance`.
    """

    max_calls: int
    tolerance: float


@runtime_checkable
class Model(Protocol):
    """A picklable configuration that loads a predictor.

    Stored values are keyed by the predictor's fingerprint, which must cover `source`, and by every
    other option, except those with `"affects_scores": False` in their metadata.
    """

    def load(self, device: str) -> Predictor:
        """Load the predictor on `device`: `auto`, `cpu` or another torch device's name."""


@runtime_checkable
class Stamped(Protocol):
    """A model that can be recognised without loading it, so that a stored run need not."""

    def stamp(self, device: str) -> str | None:
        """Return a digest of `source` and all else that `load(device)` reads, or None."""


@runtime_checkable
class Meter(Protocol):
    """Accounts for the calls of a `Metered` predictor, before the run makes them."""

    def check_cost(self, request: "CostRequest") -> str:
        """Return a message that states the cost of `request`, or raise to refuse the run."""


@runtime_checkable
class Metric(Protocol):
    """A statistic of one model's predictions. The core adds intervals and paired changes."""

    def measure(self, scored: Scored, model_index: int) -> Iterable["Measurement"]:
        """Yield the values of `scored.models[model_index]`, or none if it does not apply."""


@runtime_checkable
class Attribution(Protocol):
    """Gives each word a value for each of the model's labels."""

    @property
    def traits(self) -> Traits:
        """The properties of its values. A class attribute is sufficient."""

    def attribute(
        self, model: "LoadedModel", items: Sequence[Item]
    ) -> Iterable[tuple[int, Explanation]]:
        """Yield each index of `items` with its explanation for all labels of `model`, in any order.

        A call has a few seconds' worth of texts, from one to thousands. Each is truncated to what
        `model` reads, which leaves it empty if even its first word is too long.
        """


@runtime_checkable
class ChecksModels(Protocol):
    """An attribution that can refuse a model before work starts."""

    def check(self, model: "LoadedModel") -> None:
        """Raise `TopiclensError` if it cannot explain `model`."""


@runtime_checkable
class WritesNotes(Protocol):
    """An attribution that adds notes to every report."""

    def notes(self, explained: Mapping["LoadedModel", Diagnostics]) -> Iterable[str]:
        """Return sentences from `explained`: by model, an array over the texts for each name."""


@runtime_checkable
class TopicSource(Protocol):
    """Assigns words to topics."""

    def fit(self, request: "TopicRequest") -> Topics:
        """Return topics whose terms are in lookup form, as in `request.sample.vocabulary`."""


@runtime_checkable
class ChecksInputs(Protocol):
    """A topic source that can validate its inputs before any slow stage starts."""

    def check(self) -> None:
        """Raise `TopiclensError` for an invalid input."""


@runtime_checkable
class EstimatesTime(Protocol):
    """A topic source that takes long enough for `--dry-run` to count it."""

    def seconds(self, request: "TopicRequest") -> float:
        """Estimate the duration of `fit(request)`, without writing any of the user's files."""


class Scorer(Protocol):
    """One model's values, prepared for scoring."""

    def topics(self, weights: Floats) -> Floats:
        """Return unnormalised scores, rows by labels by topics, for `weights`, rows by texts."""

    def words(self) -> Floats:
        """Return each word's global importance, labels by words."""


@runtime_checkable
class Weighting(Protocol):
    """Turns word values into topic scores. The chunks can be read only once."""

    def prepare(self, chunks: Iterable[Chunk], layout: Layout) -> Scorer:
        """Consume `chunks`, in text order, under `layout`. A text of weight 0 counts as absent."""


@runtime_checkable
class ScoreDetector(Protocol):
    """A detector that reads the scores of full texts, before any attribution."""

    def detect_in_scores(self, request: "ScoreRequest") -> Detection:
        """Return the findings in `request`, which may have only one model. Called once."""


@runtime_checkable
class Detector(Protocol):
    """A detector that reads topic statistics, and may score other texts."""

    def detect(self, request: "DetectionRequest") -> Detection:
        """Return the findings in `request`: the sample, then each group. One model is valid."""


@runtime_checkable
class ConfirmsFindings(Protocol):
    """A detector that can test a finding on the models themselves, for `--causal-check`."""

    def confirm(self, finding: Finding, request: "DetectionRequest") -> CausalCheck | None:
        """Test any detector's `finding` on the models of `request`. Return None if impossible."""


@runtime_checkable
class ReadsColumns(Protocol):
    """A detector that needs columns of the data, which it gets as `request.metadata`."""

    def list_columns(self) -> Sequence[str]:
        """Return the names of the columns. A run is refused if the data lacks one."""


@runtime_checkable
class Tracer(Protocol):
    """Looks findings up in the models' training data."""

    def load_index(self, data: Mapping[str, "TrainingSource"]) -> TrainingIndex:
        """Read `data`, by model name, before scoring. Return a function from findings to traces."""


@runtime_checkable
class Table(Protocol):
    """A tabular view of a result."""

    def build_table(self, result: "Result") -> "pd.DataFrame":
        """Return the rows for `result`. Raise `TopiclensError` if its run lacks the data."""


@runtime_checkable
class Reporter(Protocol):
    """Writes a result to files or the screen."""

    @property
    def files(self) -> Sequence[str]:
        """The file names that it may write, so that the directory can be checked before the run."""

    def report(self, result: "Result", folder: "OutputFolder") -> None:
        """Write `result` through `folder`, which is atomic and preserves the user's files."""


@runtime_checkable
class Previews(Protocol):
    """A reporter that shows the verdict before attribution starts."""

    def preview(self, result: "Result") -> None:
        """Show `result`, which is the one that `--attribution none` would give."""

    def conclude(self, result: "Result", folder: "OutputFolder", previewed: "Result") -> None:
        """Report `result` to `folder`, instead of `report`, without repeating `previewed`."""


@runtime_checkable
class Runner(Protocol):
    """Decides where tasks are run."""

    def run(
        self, tasks: Iterable["Task"]
    ) -> Iterable[tuple["Task", Sequence["Explanation | Failure"]]]:
        """Yield each of `tasks` with the result of its `run()`, in any order. Consume lazily."""


@runtime_checkable
class Command(Protocol):
    """A subcommand of `topiclens`."""

    def configure(self, parser: argparse.ArgumentParser) -> None:
        """Add its arguments to `parser`."""

    def run(self, arguments: argparse.Namespace) -> int:
        """Execute with the parsed `arguments`, and return the exit status."""
