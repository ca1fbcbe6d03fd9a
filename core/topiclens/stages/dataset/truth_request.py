"""The input and output of a `TruthReader`, and the labels that its result leaves to evaluate."""

from collections.abc import Sequence
from itertools import compress

import attrs

from topiclens.common.wording import joined
from topiclens.components.resolution import ConfiguredComponent
from topiclens.config.settings import Settings
from topiclens.errors import TopiclensError, listing
from topiclens.interfaces.protocols import TruthReader
from topiclens.interfaces.values import Corpus, Floats, Masks, Problem, Truth
from topiclens.models.decisions import check_predicts_labels, infer_problem
from topiclens.models.labels import LabelMapping, match_labels
from topiclens.models.loaded_model import LoadedModel


@attrs.frozen(eq=False)
class TruthRequest:
    """A `column` of `corpus` to parse into `labels`, with the `renames` of `--truth-label`.

    Each of `models` has one of `problems`, and a 0/1 matrix in `label_maps`: its labels by
    `labels`. If they predict a number, every problem is `regression` and there is one label.
    """

    corpus: Corpus
    column: str
    renames: Sequence[str]
    models: Sequence[LoadedModel]
    problems: Sequence[Problem]
    labels: Sequence[str]
    label_maps: Sequence[Floats]


@attrs.frozen(eq=False)
class TruthColumn:
    """`truth` is by data row. `covered_labels` is true for the labels that it is known for."""

    truth: Truth
    covered_labels: Masks
    notes: tuple[str, ...] = ()


def read_truth_and_labels(
    reader: ConfiguredComponent[TruthReader],
    corpus: Corpus,
    settings: Settings,
    models: Sequence[LoadedModel],
    probe_scores: Sequence[Floats],
) -> tuple[TruthColumn | None, LabelMapping]:
    """Return the truth in `settings.truth_column`, if any, and the labels that it covers."""
    labels = match_labels(models, settings.label, probe_scores)
    if not (column := settings.truth_column):
        return None, labels
    problems = list(map(infer_problem, models, probe_scores, strict=True))
    if len(labels.names) > 1 or set(problems) != {"regression"}:
        for model, scores in zip(models, probe_scores, strict=True):
            check_predicts_labels(model, scores, "--truth-column")

    def read_truth(mapping: LabelMapping) -> TruthColumn:
        inputs = corpus, column, settings.truth_label, models, problems
        with reader.wrap_errors():
            truth = reader.instance.read_truth(
                TruthRequest(*inputs, mapping.all_names, mapping.all_maps)
            )
            if len(truth.truth.known) != len(corpus.texts):
                raise ValueError("the truth must have one row for each data row")
        return truth

    if (truth := read_truth(labels)).covered_labels.all():
        return truth, labels
    covered = list(compress(labels.names, truth.covered_labels))
    if settings.label or not covered:
        uncovered = compress(labels.all_names, ~truth.covered_labels)
        raise TopiclensError(
            f"The truth has no flag for {listing(uncovered)}. Add its column to --truth-column, or "
            "choose other labels with --label."
        )
    labels = match_labels(models, covered, probe_scores)
    truth = read_truth(labels)
    note = f"The truth has flags only for {joined(covered)}, so no other label is judged."
    return attrs.evolve(truth, notes=(note, *truth.notes)), labels
