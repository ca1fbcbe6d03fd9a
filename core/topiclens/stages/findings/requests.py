"""The input of a detector: scores before attribution, and word values after it."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations

import attrs

from topiclens.interfaces.findings import Finding
from topiclens.interfaces.scored import Scored
from topiclens.interfaces.segmentation import word_keys
from topiclens.interfaces.values import Floats, Tokens, Variants
from topiclens.models.scoring import CachedScorer
from topiclens.stages.topic_statistics.analysis import Analysis
from topiclens.stages.topic_statistics.replicates import Replicates
from topiclens.stages.topic_statistics.views import AnalysisView


@attrs.frozen(eq=False, kw_only=True)
class ScoreRequest:
    """Every model's scores for many whole texts.

    `topics` has, by name, the words that mainly belong to each of the run's topics. `threshold` is
    `--fail-above`, or None. `metadata` has each text's cells of the columns that the run reads.
    """

    scored: Scored
    metadata: Mapping[str, Sequence[str]] = attrs.field(factory=dict)
    topics: Mapping[str, Sequence[str]]
    threshold: float | None
    seed: int
    _scorings: Sequence[CachedScorer]
    _label_maps: Sequence[Floats]

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """Each pair of models, as indices into `scored.models`."""
        return list(combinations(range(len(self.scored.models)), 2))

    @property
    def can_score(self) -> bool:
        """Whether the models are available to `score`. False for stored predictions."""
        return bool(self._scorings)

    @cached_property
    def tokens(self) -> Tokens:
        """The words of the scored texts."""
        return Tokens.of(map(word_keys, self.scored.strings))

    def score(self, model: int, texts: Sequence[str]) -> Floats:
        """Return the scores of `model`, `texts` by `scored.labels`. NaN where it fails."""
        scores: Floats = self._scorings[model].score_texts(texts).scores @ self._label_maps[model]
        return scores


@attrs.frozen(eq=False, kw_only=True)
class DetectionRequest:
    """One section of a run: the whole sample, and then with `--group-column` each group.

    Its texts are `analysis.sections[section].texts`. `threshold` is `--fail-above`, or None.
    `earlier` are the findings made from the scores. `metadata` is for the sample's texts.
    """

    analysis: Analysis
    metadata: Mapping[str, Sequence[str]] = attrs.field(factory=dict)
    earlier: Sequence[Finding]
    section: int
    replicates: Replicates
    min_effect: float
    threshold: float | None
    seed: int
    _scorings: Sequence[CachedScorer]

    @property
    def views(self) -> list[AnalysisView]:
        """One for each pair of models and each distinct label."""
        indices = self.analysis.view_indices
        return [AnalysisView(self.analysis, label, pair, self.section) for label, pair in indices]

    def score(self, model: int, texts: Sequence[str]) -> Floats:
        """Return the scores of `model`, `texts` by the analysis's labels. NaN where it fails."""
        scorer = self._scorings[model]
        scores: Floats = scorer.score_texts(texts).scores @ scorer.label_map
        return scores

    def score_variants(self, model: int, requests: Sequence[Variants]) -> list[Floats]:
        """Return the scores of `model` for the masks of each of `requests`, by its fast path."""
        scorer = self._scorings[model]
        return [scores @ scorer.label_map for scores in scorer.score_variants(requests)]
