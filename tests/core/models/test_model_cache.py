"""A warm store produces the same result as an empty one, and only uncached values are computed."""

import os
import sqlite3
import stat
import threading
from contextlib import closing
from pathlib import Path

import attrs
import joblib
import numpy as np
import pytest
from sklearn.dummy import DummyClassifier

import topiclens
from helpers import LEXICON, explain, generate_texts, make_linear_model, write_file
from topiclens import Fingerprint, TopiclensError, testing
from topiclens.components.registry import Registry
from topiclens.testing.material import Themes
from topiclens.testing.subject import load_example
from topiclens_plugins.examples import models, networks

TEXTS = list(dict.fromkeys(testing.TEXTS))[:5]
MODEL_ENTRIES = {entry.component.name: entry for entry in Registry().list_entries("model")}
NON_DEFAULT_OPTIONS = {
    "labels": ("rude", "tasty"),
    "activation": "sigmoid",
    "problem": "multi-label",
    "tokenizer": "./tokenizer",
    "max_length": 3,
    "preprocess": "preprocess.py:drop_first_word",
    "revision": "main",
    "trust_remote_code": True,
    "truncation_side": "left",
    "precision": "bfloat16",
    "batch_tokens": 16,
    "hypothesis": "the {} was",
    "template": "the rude {text} was",
    "chat": False,
    "output": "logits",
    "head": "head.joblib",
    "version": "2",
    "concurrency": 2,
    "timeout": 30.0,
    "retries": 1,
    "backoff": 0.5,
    "max_calls": 30_000,
    "batch_size": 2,
    "model": "another",
    "key_variable": "ANOTHER_KEY",
    "tolerance": 0.1,
    "max_tokens": 50,
    "check_system_fingerprint": False,
}


def count_entries():
    with closing(sqlite3.connect("store/topiclens.sqlite")) as connection:
        return connection.execute("SELECT count(*) FROM entries").fetchone()[0]


def run_model(spec, cache):
    """Return every array that a run computes from the model `spec`, or the run's error message."""
    try:
        result = explain(spec, TEXTS, attribution="occlusion", topics=Themes(), cache=cache)
    except TopiclensError as error:
        return str(error)
    (scores,), (attributed,) = result.scored.models, result.models
    arrays = scores.scores, scores.predicted, scores.words_read, attributed.values, attributed.base
    return [np.nan if array is None else array.astype(float) for array in arrays]


def assert_same_outcome(actual, expected, option):
    assert isinstance(actual, str) == isinstance(expected, str), option
    if isinstance(expected, str):
        assert actual == expected, option
        return
    for actual_array, expected_array in zip(actual, expected, strict=True):
        np.testing.assert_allclose(actual_array, expected_array, atol=1e-6, err_msg=option)


@pytest.mark.parametrize("name", MODEL_ENTRIES)
def test_changing_any_option_on_a_warm_store_matches_an_empty_store(name):
    entry, directory = MODEL_ENTRIES[name], Path("model").absolute()
    directory.mkdir()
    spec = {"use": name, **load_example(entry, directory).options}
    if name == "huggingface":  # its example is a custom class, whose scores are never stored
        networks.save_tiny_model(
            directory, "AutoModelForSequenceClassification", initializer_range=0.5
        )
        spec["source"] = str(directory)
    tokenizer = networks.build_tokenizer()
    tokenizer.model_max_length = 4
    tokenizer.save_pretrained("tokenizer")
    write_file("preprocess.py", "def drop_first_word(text): return text.partition(' ')[2]")
    joblib.dump(DummyClassifier().fit([[0], [1], [2]], [0, 1, 1]), "head.joblib")

    default_outcome = run_model(spec, "warm")
    assert not isinstance(default_outcome, str), default_outcome
    changed_count = 0
    for option in attrs.fields_dict(entry.load_class()).keys() - {"source"}:
        changed_spec = spec | {option: NON_DEFAULT_OPTIONS[option]}
        expected = run_model(changed_spec, f"empty-{option}")
        assert_same_outcome(run_model(changed_spec, "warm"), expected, option)
        has_error = isinstance(expected, str)
        changed_count += not has_error and not np.array_equal(expected[0], default_outcome[0])
    assert_same_outcome(run_model(spec, "warm"), default_outcome, "no option")
    assert changed_count


@attrs.frozen(kw_only=True)
class ConstantFingerprintModel:
    """A model whose conclusive fingerprint omits its options."""

    factor: float = 1.0
    transform: object = None
    workers: int = attrs.field(default=1, metadata={"affects_scores": False})

    labels, activation, scored_texts = ("a", "b"), "none", []
    fingerprint = Fingerprint("constant", conclusive=True)

    def load(self, device):
        return self

    def fits(self, text):
        return True

    def predict(self, texts):
        self.scored_texts.extend(texts)
        return self.factor * (self.transform or np.asarray)(make_linear_model()(texts))


def test_option_omitted_from_the_fingerprint_is_in_the_cache_key():
    values = explain(ConstantFingerprintModel()).models[0].values
    np.testing.assert_allclose(
        explain(ConstantFingerprintModel(factor=2)).models[0].values, 2 * values
    )
    for factor in (3, 4):
        model = ConstantFingerprintModel(transform=lambda scores, factor=factor: factor * scores)
        np.testing.assert_allclose(explain(model).models[0].values, factor * values)


def test_an_option_that_does_not_affect_scores_keeps_the_stored_values():
    explain(ConstantFingerprintModel())
    entry_count = count_entries()
    explain(ConstantFingerprintModel(workers=2))
    assert count_entries() == entry_count


def test_only_an_added_row_is_scored_on_a_rerun():
    texts, options = (
        generate_texts(701),
        {"attribution": "none", "detector": "accuracy", "topics": LEXICON},
    )
    explain(ConstantFingerprintModel(), texts[1:], **options)
    ConstantFingerprintModel.scored_texts.clear()
    explain(ConstantFingerprintModel(), texts, **options)
    probe_count = 32
    assert texts[0] in ConstantFingerprintModel.scored_texts
    assert len(set(ConstantFingerprintModel.scored_texts) & set(texts)) <= 1 + probe_count


@pytest.mark.parametrize(
    "model", [make_linear_model(), ConstantFingerprintModel()], ids=["verified", "conclusive"]
)
def test_refresh_replaces_entries_and_a_dry_run_keeps_them(model):
    explain(model)
    entry_count = count_entries()
    explain(model, refresh=True)
    assert count_entries() == entry_count
    topiclens.estimate(TEXTS, [model], refresh=True, topics="empath")
    assert count_entries() == entry_count


def test_a_changed_model_replaces_the_entries_of_its_namespace():
    for salt in "123":
        explain(make_linear_model(salt))
        assert count_entries() == 6


def test_a_run_whose_namespace_is_locked_neither_reads_nor_writes_it(capsys):
    has_started, may_finish = threading.Event(), threading.Event()

    def create_model(salt, is_blocking):
        def predict(texts):
            if is_blocking and len(texts) > 40:
                has_started.set()
                assert may_finish.wait(60)
            return make_linear_model(salt)(texts)

        return predict

    results = {}
    first_run = threading.Thread(target=lambda: results.update(a=explain(create_model("a", True))))
    first_run.start()
    assert has_started.wait(60)
    results["b"] = explain(create_model("b", False))
    may_finish.set()
    first_run.join()
    assert "Another run has locked the stored values of predict" in capsys.readouterr().err
    for salt, result in results.items():
        expected = explain(make_linear_model(salt), cache=f"empty-{salt}").models[0].values
        np.testing.assert_allclose(result.models[0].values, expected)
    rerun = topiclens.estimate(results["a"].strings, [create_model("a", False)], topics="empath")
    assert rerun.stored == 6


def test_shared_store_keeps_its_group_permissions(cli):
    previous_umask = os.umask(0o077)
    try:
        explain(make_linear_model())
        path = Path("store/topiclens.sqlite")
        path.chmod(0o660)
        cli("store", "clear")
        explain(make_linear_model())
        path.write_bytes(b"damaged" * 1000)
        explain(make_linear_model())
    finally:
        os.umask(previous_umask)
    assert len(files := list(Path("store").iterdir())) > 1
    assert {stat.S_IMODE(file.stat().st_mode) & 0o060 for file in files} == {0o060}


def test_chat_template_receives_a_fixed_date():
    models.build_prompt_example(Path("model"))
    scores = []
    for date in ("{{ strftime_now('%d %b %Y') }}", "01 Jan 2025", "02 Feb 2026"):
        tokenizer = networks.build_tokenizer()
        tokenizer.chat_template = (
            f"{{% set date %}}{date}{{% endset %}}"
            "{{ 'rude' if date == '01 Jan 2025' else 'tasty' }} {{ messages[0].content }} "
        )
        tokenizer.save_pretrained("model")
        spec = {"use": "prompt", "source": "./model", "labels": tuple(testing.WEIGHTS)[:2]}
        scores.append(run_model(spec | {"template": "{text}"}, "store")[0])
    np.testing.assert_array_equal(scores[0], scores[1])
    assert not np.array_equal(scores[0], scores[2])
