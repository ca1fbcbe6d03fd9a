"""Two different models never share stored values, whatever the store contains."""

import contextlib
import os
import stat
import tempfile
from functools import partial
from pathlib import Path

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import topiclens.cli
from helpers import (
    LEXICON,
    TEXTS,
    WORDS,
    BagOfWordsModel,
    RecordingModel,
    compare,
    explain,
    generate_texts,
    make_linear_model,
    write_file,
)

CORPUS = generate_texts(24)
RARE_WORDS = [word for word in WORDS if sum(word in text.split() for text in CORPUS) == 1]
OPTIONS = {"texts": CORPUS, "topics": LEXICON, "attribution": "occlusion"}


def assert_matches_empty_store(models, **options):
    result = compare(models, **OPTIONS | options)
    options |= {"limit": len(result.rows), "time_limit": None}
    for (name, model), actual in zip(models.items(), result.models, strict=True):
        with tempfile.TemporaryDirectory() as empty_store:
            (expected,) = explain(model, **OPTIONS | options, cache=empty_store).models
        np.testing.assert_allclose(actual.values, expected.values, atol=1e-12, err_msg=name)
        np.testing.assert_allclose(actual.output, expected.output, atol=1e-12, err_msg=name)


def build_pipeline(changed_word=None):
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression()).fit(CORPUS, [0, 0, 1] * 8)
    if changed_word:
        pipeline[1].coef_[0, pipeline[0].vocabulary_[changed_word]] += 5
    return pipeline


def build_bag_of_words(changed_word=None):
    return BagOfWordsModel.from_seed(0).scale_weights([changed_word] if changed_word else [], -3)


def build_closure(changed_word=None):
    model = build_bag_of_words(changed_word)
    return lambda texts: model(texts)


def build_partial(changed_word=None):
    return partial(BagOfWordsModel.__call__, build_bag_of_words(changed_word))


def add_version(build_model):
    def build_versioned(changed_word=None):
        model = build_model(changed_word)
        model.version = "1"
        return model

    return build_versioned


MODEL_FACTORIES = {
    "pipeline": build_pipeline,
    "closure": build_closure,
    "versioned closure": add_version(build_closure),
    "versioned partial": add_version(build_partial),
    "versioned instance": add_version(build_bag_of_words),
}


@pytest.mark.parametrize("kind", MODEL_FACTORIES)
@pytest.mark.parametrize("start", [None, {"limit": 3}, {"time_limit": 1e-6}])
def test_models_that_differ_in_one_word_do_not_share_values(kind, start):
    last_words = CORPUS[explain(build_bag_of_words(), **OPTIONS, cache="order").rows[-1]].split()
    models = {
        "old": MODEL_FACTORIES[kind](),
        "new": MODEL_FACTORIES[kind](next(word for word in RARE_WORDS if word in last_words)),
    }
    if start:
        compare(models, **OPTIONS | start)
    assert_matches_empty_store(models)
    assert_matches_empty_store(models)


@attrs.define
class InterruptibleModel:
    """A model with mutable weights that raises KeyboardInterrupt when `calls_left` reaches 0."""

    bag: BagOfWordsModel
    version: str | None
    calls_left: float = np.inf

    def __call__(self, texts):
        self.calls_left -= 1
        if self.calls_left == 0:
            raise KeyboardInterrupt
        return self.bag(texts)


RUN_STRATEGY = st.fixed_dictionaries(
    {
        "pair": st.permutations(range(3)).map(lambda order: order[:2]),
        "limit": st.sampled_from([2, 9, 24]),
        "stop": st.sampled_from([None, None, "time", 7, 10]),
        "edit": st.none() | st.sampled_from(RARE_WORDS),
    }
)


@settings(max_examples=10)
@given(st.sampled_from([None, "1"]), st.lists(RUN_STRATEGY, min_size=3, max_size=5))
def test_any_sequence_of_runs_matches_an_empty_store(version, runs):
    topiclens.cli.main(["store", "clear"])
    pool = [
        InterruptibleModel(build_bag_of_words(word), version)
        for word in (None, RARE_WORDS[0], RARE_WORDS[-1])
    ]
    for run in runs:
        old, new = (pool[index] for index in run["pair"])
        models = {"old": old, "new": new}
        if run["edit"]:
            new.bag.weights[run["edit"]] += 1
        if isinstance(run["stop"], int):
            new.calls_left = run["stop"]
            with contextlib.suppress(KeyboardInterrupt):
                compare(models, **OPTIONS)
            new.calls_left = np.inf
        time_limit = 1e-6 if run["stop"] == "time" else None
        assert_matches_empty_store(models, limit=run["limit"], time_limit=time_limit)


def test_models_with_equal_probe_scores_keep_separate_values_in_either_order():
    def build_model(interaction):
        return lambda texts: [len(text) + interaction * (text == "rude and soup") for text in texts]

    models = {"old": build_model(0), "new": build_model(9)}
    options = {"texts": ["rude staff and soup"], "set": {"partition.budget": "exact"}}
    result = compare(models, **options)
    assert not np.allclose(result.models[0].values, result.models[1].values)
    reversed_result = compare(dict(reversed(models.items())), **options)
    for before, after in zip(result.models, reversed(reversed_result.models), strict=True):
        np.testing.assert_allclose(before.values, after.values)


def test_changed_weight_in_a_saturated_text_invalidates_the_cache():
    def build_model(last_weight):
        linear_model = BagOfWordsModel({"soup": 40.0, "room": last_weight})
        return lambda texts: np.tanh(linear_model(texts))

    explain(build_model(1.0), ["soup a b room"])
    expected = explain(build_model(-1.0), ["soup a b room"], cache="empty").models[0].values
    np.testing.assert_allclose(
        explain(build_model(-1.0), ["soup a b room"]).models[0].values, expected
    )


@pytest.mark.parametrize(
    "code",
    [
        "factor = float(open(__file__[:-8] + 'factor.txt').read())\n"
        "def f(texts): return [factor * t.count('soup') for t in texts]",
        "def f(texts):\n"
        "    from late_weights import FACTOR\n"
        "    return [FACTOR * t.count('soup') for t in texts]",
    ],
    ids=["data", "late import"],
)
def test_identical_model_files_use_the_weights_in_their_directories(code):
    for factor in (1, 2):
        write_file(f"v{factor}/factor.txt", str(factor))
        write_file(f"v{factor}/late_weights.py", f"FACTOR = {factor}")
        write_file(f"v{factor}/model.py", code + "\nf.version = '1'")
    assert explain("v1/model.py:f").models[0].values.max() == pytest.approx(1)
    assert explain("v2/model.py:f").models[0].values.max() == pytest.approx(2)
    result = compare(["v1/model.py:f", "v2/model.py:f"], cache="empty")
    assert [model.values.max() for model in result.models] == pytest.approx([1, 2])


def test_rerun_with_a_declared_version_scores_each_text_once():
    model = RecordingModel(add_version(build_closure)())
    options = OPTIONS | {"texts": generate_texts(200), "set": {"model.version": "1"}}
    explain(model, **options)
    model.seen.clear()
    explain(model, **options)
    max_probe_count = 70
    assert 200 <= len(model.seen) <= 200 + max_probe_count


def test_function_tokenizer_is_part_of_the_cache_key(tiny):
    def explain_with_tokenizer(architecture, **options):
        tokenizer = {"model.tokenizer": tiny(architecture)}
        texts = ["unappetising soup, overpriced"]
        return explain(
            make_linear_model(), texts, attribution="shap", set=tokenizer, **options
        ).models[0]

    first, expected = (
        explain_with_tokenizer("distilbert"),
        explain_with_tokenizer("bert", cache="empty"),
    )
    assert not np.allclose(first.values, expected.values)
    np.testing.assert_allclose(explain_with_tokenizer("bert").values, expected.values)


PLUGIN = """
import attrs, numpy, pathlib, topiclens

@attrs.frozen(kw_only=True)
class Constant:
    traits = topiclens.Traits()
    directory: pathlib.Path = pathlib.Path("extra")

    def attribute(self, model, items):
        value = {value} + float((self.directory / "value.txt").read_text())
        for index, item in enumerate(items):
            values = numpy.full((len(item.text), 2), value)
            yield index, topiclens.Explanation(values, [0, 0], [1, 1])

@topiclens.hookimpl
def topiclens_attribution():
    return [topiclens.Component(name="constant", target=Constant, version={version})]
"""


def test_versioned_component_is_cached_until_its_version_or_files_change():
    def compute_max_value(value, version, file_value=0):
        write_file("extra/value.txt", str(file_value))
        write_file("plugin.py", PLUGIN.format(value=value, version=version))
        return (
            explain(make_linear_model(), attribution="constant", plugin="plugin.py")
            .models[0]
            .values.max()
        )

    assert [
        compute_max_value(1, 1),
        compute_max_value(2, 1),
        compute_max_value(2, 2),
        compute_max_value(2, 2, file_value=1),
    ] == [1, 1, 2, 3]
    assert [compute_max_value(5, None), compute_max_value(6, None)] == [5, 6]


def test_store_is_owner_only_unless_it_is_group_writable():
    path = Path("store/topiclens.sqlite")
    explain(make_linear_model(), TEXTS)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    for initial_mode, expected_mode in ((0o644, 0o600), (0o660, 0o660)):
        os.chmod(path, initial_mode)
        explain(make_linear_model(), TEXTS)
        assert stat.S_IMODE(path.stat().st_mode) == expected_mode
