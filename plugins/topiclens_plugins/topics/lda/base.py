"""The base of the three LDA sources: the paper's settings, and P(topic | word)."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Literal

import attrs
import numpy as np

from topiclens import Floats, Tokens, TopicRequest, Topics, word_key
from topiclens.toolkit import at_least, existing_file
from topiclens_plugins.topics.common.matcher import attach_phrase_matches
from topiclens_plugins.topics.common.topic_models import Fit, Learner, TopicModel


@attrs.frozen(eq=False)
class LdaModel:
    """The parameters of an LDA model, each up to a constant factor.

    `term_weights` is P(term | topic), with shape (terms, topics), and `topic_sizes` is P(topic).
    """

    terms: Sequence[str]
    term_weights: Floats
    topic_sizes: Floats
    alpha: Sequence[float] | Floats = (1.0,)

    def build_fit(self, prior: str) -> Fit:
        # Another tool's vocabulary may contain "Food" and "food", which are merged here.
        keys = Tokens.of([map(word_key, self.terms)])
        profiles = np.zeros((len(keys.vocabulary), self.term_weights.shape[1]))
        np.add.at(profiles, keys.ids, self.term_weights)
        profiles /= profiles.sum(axis=0)
        is_fitted = np.ptp(self.alpha) > 0 if prior == "auto" else prior == "fitted"
        return Fit(
            list(keys.vocabulary), profiles * self.topic_sizes if is_fitted else profiles, profiles
        )


@attrs.frozen(kw_only=True)
class Lda(TopicModel):
    source: Path | None = attrs.field(
        default=None, metadata={"help": "a saved model to read, instead of learning one"}
    )
    alpha: float = attrs.field(
        default=5.0,
        validator=attrs.validators.gt(0),
        metadata={"help": "the prior on a text's topics, summed over topics"},
    )
    beta: float | None = attrs.field(
        default=None,
        validator=attrs.validators.optional(attrs.validators.gt(0)),
        metadata={"help": "the prior on each word of a topic; 0.01 when learning"},
    )
    iterations: int = attrs.field(
        default=1000, validator=at_least(1), metadata={"help": "sweeps over the corpus"}
    )
    prior: Literal["auto", "equal", "fitted"] = attrs.field(
        default="auto",
        metadata={
            "help": "P(topic): equal, or the topics' shares; auto is fitted if alpha is unequal"
        },
    )

    @abstractmethod
    def train_model(self, documents: Tokens, seed: int, beta: float) -> LdaModel: ...

    @abstractmethod
    def read_model(self, path: Path) -> LdaModel: ...

    @abstractmethod
    def get_version(self) -> str:
        """Return the version of the training program. Raise if it is not installed."""

    def check(self) -> None:
        super().check()
        if self.source is None:
            self.get_version()
        else:
            existing_file(self.source)

    def build_topics(self, request: TopicRequest) -> Topics:
        if self.source is None:
            return super().build_topics(request)
        topics = self.read_model(existing_file(self.source)).build_fit(self.prior).build_topics()
        return attach_phrase_matches(topics, request)

    def build_learner(self, request: TopicRequest) -> tuple[Learner, str]:
        def fit_documents(documents: Tokens, seed: int) -> Fit:
            return self.train_model(documents, seed, self.beta or 0.01).build_fit(self.prior)

        return fit_documents, self.get_version()


def iterate_word_lists(
    documents: Tokens, vocabulary: Sequence[str] | None = None
) -> Iterator[list[str]]:
    """Return the words of each nonempty text of `documents`, from `vocabulary` if it is given."""
    words = np.array(vocabulary or documents.vocabulary, dtype=object)[documents.ids].tolist()
    return (words[start:end] for start, end in pairwise(np.unique(documents.offsets).tolist()))
