"""The data of a run, and the live models that later stages may call."""

from collections.abc import Sequence

import attrs

from topiclens.interfaces.findings import TrainingIndex
from topiclens.interfaces.values import Corpus, Ints, Truth
from topiclens.models.labels import LabelMapping
from topiclens.models.loaded_model import LoadedModel
from topiclens.models.scoring import CachedScorer
from topiclens.stages.dataset.sample import Sample


@attrs.frozen(eq=False, kw_only=True)
class Dataset:
    """The `corpus`, the `scored_rows` and the `sample` to attribute. `truth` is by data row."""

    corpus: Corpus
    empty_count: int
    scored_rows: Ints
    sample: Sample
    truth: Truth | None
    training_index: TrainingIndex
    notes: Sequence[str]

    def get_metadata(self, rows: Ints) -> dict[str, list[str]]:
        """Return the cells at data `rows` of every metadata column that the run reads."""
        indices, columns = rows.tolist(), self.corpus.columns
        return {name: [cells[row] for row in indices] for name, cells in columns.items()}


@attrs.frozen(eq=False)
class RunContext:
    """The live models: `scorers` for the named models and then for their retrains."""

    scorers: Sequence[CachedScorer]
    labels: LabelMapping
    parent_model_indices: tuple[int, ...]

    @property
    def models(self) -> list[LoadedModel]:
        return [scorer.model for scorer in self.scorers]

    @property
    def named_model_count(self) -> int:
        return len(set(self.parent_model_indices))
