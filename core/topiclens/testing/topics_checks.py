"""Checks for topic sources."""

from collections.abc import Sequence

import attrs
import numpy as np

from topiclens.config.validation import build_run_config
from topiclens.stages.dataset.preparation import prepare_run
from topiclens.stages.topic_statistics.fitting import TopicRequest, build_topic_requests, fit_topics
from topiclens.store.database import Store
from topiclens.testing.material import AWKWARD, TEXTS, LinearModel, Themes
from topiclens.testing.subject import Subject, register_check, require, require_close


def _build_request(
    subject: Subject, texts: Sequence[str] = TEXTS, limit: int = 1000
) -> TopicRequest:
    options = {"cache": subject.create_directory(), "device": "cpu", "limit": limit}
    config = build_run_config(list(texts), [LinearModel()], topics=Themes(), **options)
    dataset, context = prepare_run(config, store := Store(config.settings.cache))
    ((_, request),) = build_topic_requests(dataset, context.scorers[0], config, store)
    corpus = attrs.evolve(request.corpus, texts=list(request.corpus.texts))
    return attrs.evolve(request, corpus=corpus)


@register_check("topics", "shapes")
def check_shapes(subject: Subject) -> None:
    """Check `subject`: names are distinct, and finite weights (terms by topics) cover a word."""
    fit_topics(subject.configured, _build_request(subject))
    fit_topics(subject.configured, _build_request(subject, limit=30))


@register_check("topics", "awkward_text")
def check_edge_case_texts(subject: Subject) -> None:
    """Check `subject`: `fit` accepts a corpus with blank rows, emoji, other scripts and markup."""
    fit_topics(subject.configured, _build_request(subject, ("", *AWKWARD, *TEXTS)))


@register_check("topics", "repeatable")
def check_determinism(subject: Subject) -> None:
    """Check `subject`: equal seeds give equal topics."""
    requests = _build_request(subject), _build_request(subject)
    first, second = (fit_topics(subject.configured, request).assignment for request in requests)
    expected, actual = (fit.weights[fit.terms].toarray() for fit in (first, second))
    require(first.names == second.names, "two fits differ: use request.seed")
    require_close(expected, actual, "two fits differ: use request.seed")


@register_check("topics", "inputs_unchanged")
def check_inputs_unchanged(subject: Subject) -> None:
    """Check `subject`: `fit` does not modify the sample or the corpus."""
    request = _build_request(subject)
    ids = request.sample.ids.copy()
    fit_topics(subject.configured, request)
    require(np.array_equal(ids, request.sample.ids), "fit changed request.sample")
    require(tuple(request.corpus.texts) == TEXTS, "fit changed request.corpus")
