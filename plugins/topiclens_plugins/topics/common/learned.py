"""Corpus selection, topic naming and stability checks for all learned topic sources."""

from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np

from topiclens import Floats, TopicRequest
from topiclens.toolkit import at_least, options_of
from topiclens_plugins.topics.common.renames import UNSTABLE_SUFFIX
from topiclens_plugins.topics.common.source import BaseTopicSource

TOPIC_COUNT_VALIDATORS = [at_least(2), attrs.validators.le(10_000)]
NAME_WORD_COUNT = 3
_MIN_STABLE_COSINE = 0.7


@attrs.frozen(kw_only=True)
class LearnedSource(BaseTopicSource):
    corpus: Any = attrs.field(
        default=None, metadata={"help": "learn from this corpus, instead of the full data file"}
    )
    corpus_column: str | None = attrs.field(
        default=None, metadata={"help": "that corpus's text column, if it cannot be detected"}
    )
    stability: int = attrs.field(
        default=0,
        validator=at_least(0),
        metadata={"help": "fit this many more times, and mark topics that do not recur"},
    )

    def apply_corpus_option(self, request: TopicRequest) -> TopicRequest:
        if self.corpus is None:
            return request
        return attrs.evolve(request, corpus=request.read(self.corpus, self.corpus_column, ()))

    def get_fit_options(self) -> dict[str, Any]:
        """Return the options that are part of the store key of the topics."""
        excluded_names = {*BaseTopicSource.__annotations__, "corpus", "corpus_column"}
        return {
            name: value for name, value in options_of(self).items() if name not in excluded_names
        }


def format_topic_name(topic_id: int, words: Iterable[str], is_unstable: bool) -> str:
    suffix = UNSTABLE_SUFFIX if is_unstable else ""
    return f"{topic_id}: {' '.join(word[:24] for word in words)}{suffix}"


def assess_stability(
    profiles: Floats, replicate_profiles: Iterable[Floats], replicate_description: str
) -> tuple[tuple[int, ...], str]:
    """Return the ids of the topics that do not recur in `replicate_profiles`, and a note.

    `profiles` and each replicate have shape (terms, topics).
    """
    cosines = [compute_matched_cosines(profiles, replicate) for replicate in replicate_profiles]
    unstable_ids = tuple(np.flatnonzero(np.mean(cosines, axis=0) < _MIN_STABLE_COSINE).tolist())
    topic_count = profiles.shape[1]
    return unstable_ids, (
        f"{topic_count - len(unstable_ids)} of {topic_count} topics recur with {len(cosines)} "
        f"{replicate_description} (mean cosine at least {_MIN_STABLE_COSINE}); "
        f"the rest are marked{UNSTABLE_SUFFIX}."
    )


def compute_matched_cosines(profiles: Floats, other_profiles: Floats) -> Floats:
    """Return the cosine of each topic in `profiles` with its match in `other_profiles`, or 0.

    Both have shape (terms, topics). The one-to-one matching maximizes the total cosine.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import, and rarely needed

    norms = np.outer(np.linalg.norm(profiles, axis=0), np.linalg.norm(other_profiles, axis=0))
    cosines = profiles.T @ other_profiles / np.maximum(norms, 1e-300)
    topic_ids, matched_ids = linear_sum_assignment(cosines, maximize=True)
    matched_cosines = np.zeros(len(cosines))
    matched_cosines[topic_ids] = cosines[topic_ids, matched_ids]
    return matched_cosines
