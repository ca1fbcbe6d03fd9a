"""The default topics: clusters of related words, and named groups of function words."""

from importlib import metadata

import attrs

from topiclens import TopicRequest, Topics
from topiclens.toolkit import at_least
from topiclens_plugins.model.huggingface.component import digest_checkpoint
from topiclens_plugins.topics.common.learned import TOPIC_COUNT_VALIDATORS, LearnedSource
from topiclens_plugins.topics.common.timing import measure_seconds

_LIBRARY_NAMES = "scikit-learn", "simplemma", "stopwordsiso"


@attrs.frozen(kw_only=True)
class Clusters(LearnedSource):
    """Words clustered by embedding and co-occurrence, with separate groups for function words."""

    count: int | None = attrs.field(
        default=None,
        validator=attrs.validators.optional(TOPIC_COUNT_VALIDATORS),
        metadata={"help": "the number of topics; by default scaled to the corpus, 40 at most"},
    )
    stop_words: int = attrs.field(
        default=0,
        validator=at_least(0),
        metadata={"help": "exclude this many of the most frequent content words"},
    )

    def build_topics(self, request: TopicRequest) -> Topics:
        request = self.apply_corpus_option(request)

        def learn_topics() -> Topics:
            # Imported lazily: it is slow to import, and stored topics do not need it.
            from topiclens_plugins.topics.clusters.clustering import learn_clusters

            return learn_clusters(self, request)

        embedder_digest = self.embedder and digest_checkpoint(self.embedder, None, "config.json")
        versions = list(map(metadata.version, _LIBRARY_NAMES))
        return request.remember(
            learn_topics, self.get_fit_options(), self.embedder, embedder_digest, versions
        )

    def seconds(self, request: TopicRequest) -> float:
        """Return the duration of an actual fit for `request`, which is bounded and is stored."""
        return measure_seconds(lambda: self.build_topics(request))
