"""A run with many labels, topics or groups fits in memory or raises before attribution."""

import tracemalloc

import attrs
import numpy as np
import pytest

import topiclens
from topiclens import TopiclensError


@attrs.frozen(kw_only=True)
class RandomAttribution:
    traits = topiclens.Traits()

    def attribute(self, model, items):
        rng, label_count = np.random.default_rng(len(model.name)), len(model.labels)
        for index, item in enumerate(items):
            values = rng.normal(size=(len(item.text), label_count))
            yield index, topiclens.Explanation(values, np.zeros(label_count), values.sum(axis=0))


@attrs.frozen(kw_only=True)
class FailingAttribution(RandomAttribution):
    def attribute(self, model, items):
        raise TopiclensError("Attribution began.")


def compare_models(label_count, texts, word_count, **options):
    def predict(texts):
        return np.outer([len(text) for text in texts], np.arange(label_count))

    corpus = [
        " ".join(f"w{row * word_count + i}" for i in range(word_count)) for row in range(texts)
    ]
    options = {"topics": {"one": ["w1*"]}, "attribution": FailingAttribution()} | options
    return topiclens.compare(corpus, {"a": predict, "bb": predict}, **options)


def test_thousand_labels_exceed_the_limit_unless_labels_or_texts_are_reduced():
    with pytest.raises(TopiclensError, match=r"1,000 labels.*limit of 4 GB.*--limit.*--label"):
        compare_models(1000, 1000, 20)
    for options in ({"label": "1"}, {"limit": 200}):
        with pytest.raises(TopiclensError, match="Attribution began"):
            compare_models(1000, 1000, 20, **options)


def test_selecting_labels_lets_long_texts_fit_in_memory():
    with pytest.raises(TopiclensError, match="limit of 4 GB"):
        compare_models(1000, 300, 200)
    with pytest.raises(TopiclensError, match="Attribution began"):
        compare_models(1000, 300, 200, label=["1", "2"])


def test_many_labels_and_topics_raise_unless_the_limit_is_increased(monkeypatch):
    options = {"set": {"topics.outside": "each"}}
    with pytest.raises(TopiclensError, match=r"topics\).*TOPICLENS_MEMORY_GB"):
        compare_models(100, 500, 10, **options)
    monkeypatch.setenv("TOPICLENS_MEMORY_GB", "64")
    with pytest.raises(TopiclensError, match="Attribution began"):
        compare_models(100, 500, 10, **options)
    monkeypatch.setenv("TOPICLENS_MEMORY_GB", "lots")
    with pytest.raises(TopiclensError, match="must be a number"):
        compare_models(2, 5, 10)


def test_word_replicates_are_not_in_memory_for_all_labels_at_once():
    compare_models(2, 5, 10, attribution=RandomAttribution())  # so that imports are not counted
    tracemalloc.start()
    try:
        result = compare_models(50, 100, 10, attribution=RandomAttribution())
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 101 * result.sections[0].words.q.nbytes
