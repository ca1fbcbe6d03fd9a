"""Supervised topics from BP-sLDA."""

from typing import Any, Literal

import attrs
import numpy as np

import topiclens
from topiclens import Tokens, TopiclensError, TopicRequest, Topics
from topiclens.toolkit import at_least
from topiclens_plugins.bpslda import BPsLDAClassifier, BPsLDARegressor, SavedModel, Terms
from topiclens_plugins.bpslda.terms import build_count_matrix
from topiclens_plugins.topics.common.learned import NAME_WORD_COUNT
from topiclens_plugins.topics.common.matcher import attach_word_matches
from topiclens_plugins.topics.common.topic_models import Fit, Learner, TopicModel
from topiclens_plugins.topics.lda.base import LdaModel


@attrs.frozen(kw_only=True)
class BpsldaTopics(TopicModel):
    """Supervised topics: those of a saved model, or learned from a column of labels.

    With neither, they are learned from the first model's predictions on the full corpus.
    """

    source: Any = attrs.field(
        default=None, metadata={"help": "a saved or live model, instead of learning one"}
    )
    label_column: str | None = attrs.field(
        default=None, metadata={"help": "the column of labels to learn from"}
    )
    stop_words: int = attrs.field(
        default=0,
        validator=at_least(0),
        metadata={"help": "leave out this many of the most frequent words, besides punctuation"},
    )
    prior: Literal["equal", "fitted"] = attrs.field(
        default="fitted", metadata={"help": "P(topic): equal, or the topics' shares"}
    )

    def build_topics(self, request: TopicRequest) -> Topics:
        if self.source is None:
            return super().build_topics(request)
        return attach_word_matches(
            self._convert_to_fit(SavedModel.load_text_model(self.source)).build_topics(), request
        )

    def build_learner(self, request: TopicRequest) -> tuple[Learner, str]:
        rows, targets = self._read_targets(request)
        estimator_class = BPsLDARegressor if targets.dtype == float else BPsLDAClassifier

        def learn_topics(documents: Tokens, seed: int) -> Fit:
            counts = build_count_matrix(documents)[rows]
            estimator = estimator_class(
                n_topics=self.count, random_state=seed, device=request.device
            )
            return self._convert_to_fit(
                SavedModel.of(estimator.fit(counts, targets), Terms(documents.vocabulary), counts)
            )

        return learn_topics, topiclens.digest(rows, targets.tolist())

    def _read_targets(self, request: TopicRequest) -> tuple[list[int], Any]:
        """Return the training rows of the corpus in `request`, and their classes or numeric
        targets.
        """
        if self.label_column:
            corpus = request.read(self.corpus, self.corpus_column, [self.label_column])
            labels = [label.strip() for label in corpus.columns[self.label_column]]
            texts = request.corpus.texts
            rows = [row for row, label in enumerate(labels) if label and texts[row].strip()]
            if not rows:
                raise TopiclensError(f"The column {self.label_column!r} contains no labels.")
            return rows, np.array(labels)[rows]
        rows = [row for row, text in enumerate(request.corpus.texts) if text.strip()]
        scores = request.predict([request.corpus.texts[row] for row in rows])
        is_scored = np.isfinite(scores).all(axis=1)
        rows, scores = np.array(rows)[is_scored].tolist(), scores[is_scored]
        if scores.shape[1] == 1:
            return rows, scores[:, 0].round(4)
        return rows, scores.argmax(axis=1)

    def _convert_to_fit(self, model: SavedModel) -> Fit:
        lda = LdaModel(model.terms.vocabulary, model.network.phi.astype(float), model.shares)
        # With no stop list, every topic would have the same most probable terms.
        return attrs.evolve(
            lda.build_fit(self.prior), name_words=model.select_topic_terms(NAME_WORD_COUNT)
        )
