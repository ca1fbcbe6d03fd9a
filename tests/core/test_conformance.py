"""Every built-in passes the kit, and every check fails on a component made faulty for it."""

import random
import threading
from pathlib import Path

import attrs
import numpy as np
import pandas as pd
import pytest

from helpers import require_gensim
from topiclens import (
    Corpus,
    Detection,
    Explanation,
    Finding,
    Fingerprint,
    Measurement,
    TopiclensError,
    Topics,
    Trace,
    Traits,
    Truth,
    TruthColumn,
)
from topiclens.components.registry import Registry
from topiclens.testing import (
    CHECKS,
    TEXTS,
    Example,
    LinearModel,
    parametrize_with_checks,
    run_checks,
)
from topiclens.testing.material import Themes
from topiclens.toolkit import jackknife
from topiclens_plugins.attribution.occlusion import Occlusion
from topiclens_plugins.weighting.sum import Sum

# The attribution `none` has no values to check.
BUILT_IN = [entry for entry in Registry().entries if entry.component.name != "none"]


@pytest.mark.parametrize("entry", BUILT_IN, ids=lambda e: f"{e.kind}-{e.component.name}")
def test_every_built_in_passes_its_checks(entry):
    if entry.component.name == "gensim":
        require_gensim()
    assert run_checks(entry.kind, entry.component.name) == dict.fromkeys(CHECKS[entry.kind])


@parametrize_with_checks("attribution", Occlusion(removal="mask"))
def test_parametrize_with_checks_supplies_each_check(check):
    check()


LINEAR = LinearModel()


def build_component(**members):
    return attrs.frozen(kw_only=True)(type("Faulty", (), members))()


def build_reader(get_texts, checks_columns=True):
    def read(self, text_column, columns):
        if columns and checks_columns:
            raise TopiclensError("No such column.")
        return Corpus(get_texts())

    return build_component(read=read)


def build_model(predict=LINEAR.predict, **members):
    defaults = {"labels": ("bad", "good"), "activation": "none", "fingerprint": Fingerprint("f")}
    defaults |= {"load": lambda self, device: self, "fits": lambda self, text: True}
    return build_component(predict=lambda self, texts: predict(texts), **defaults | members)


def build_attribution(transform, traits=Occlusion.traits):
    def attribute(self, model, items):
        for index, explanation in list(Occlusion().attribute(model, items)):
            values = transform(explanation.values, model, items)
            yield (
                index,
                Explanation(
                    explanation.values if values is None else values,
                    explanation.base,
                    explanation.output,
                ),
            )

    return build_component(traits=traits, attribute=attribute)


def build_topic_source(fit):
    return build_component(fit=lambda self, request: fit(request) or Themes().fit(request))


def build_weighting(prepare=list, weigh=lambda weights: weights, transform=lambda scores: scores):
    def prepare_scorer(self, chunks, layout):
        scorer = Sum().prepare(prepare(chunks), layout)
        return build_component(
            topics=lambda _, weights: transform(scorer.topics(weigh(weights))),
            words=lambda _: scorer.words(),
        )

    return build_component(prepare=prepare_scorer)


def build_reporter(report, files=("a.html",)):
    return build_component(
        files=files, report=lambda self, result, directory: report(result, directory)
    )


def build_detector(inspect_request=lambda request: None, effect=lambda request: 0):
    def detect(self, request):
        inspect_request(request)
        pair = 0 if request.analysis.pairs else None
        return Detection([Finding(sentence="So", effect=effect(request), low=0, high=1, pair=pair)])

    return build_component(detect=detect)


def build_runner(run):
    return build_component(run=lambda self, tasks: run(tasks))


@attrs.define
class MutableRunner:
    def run(self, tasks):
        return ((task, task.run()) for task in tasks)


LOCK = threading.Lock()


def read_first_label(_, request):
    row_count, label_count = len(request.corpus.texts), len(request.labels)
    labels = np.tile(np.arange(label_count) == 0, (row_count, 1))
    return TruthColumn(Truth(labels, np.ones(row_count, bool)), np.ones(label_count, bool))


def measure_negative_value(_, scored, model_index):
    blocks = jackknife.assign_blocks(scored.clusters)
    yield Measurement(jackknife.mean(-np.ones(len(blocks)), blocks))


OUT_OF_RANGE_TRACE = Trace(
    words=("food",),
    needs_all=False,
    model="first",
    texts=1,
    total=1,
    labels={},
    usual={},
    rows=(len(TEXTS),),
)

FAULTY = {
    "corpus": {
        "shapes": build_reader(lambda: [1, 2]),
        "order": build_reader(lambda: sorted(TEXTS)),
        "repeatable": build_reader(lambda: random.sample(TEXTS, len(TEXTS))),
        "unknown_column": build_reader(lambda: TEXTS, checks_columns=False),
    },
    "model": {
        "shapes": build_model(lambda texts: np.zeros((len(texts), 3))),
        "awkward_text": build_model(lambda texts: [[0, 1 / len(text)] for text in texts]),
        "order": build_model(lambda texts: LinearModel().predict(sorted(texts))),
        "repeatable": build_model(lambda texts: [[0, random.random()] for _ in texts]),
        "inputs_unchanged": build_model(lambda texts: texts.sort() or np.zeros((len(texts), 2))),
        "picklable": build_model(lock=LOCK),
        "decisions": build_model(
            predict_with_decisions=lambda _, texts: [np.ones((len(texts), 2))] * 2
        ),
        "fast_path": build_model(
            predict_variants=lambda _, rs: np.ones((sum(len(r.masks) for r in rs), 2))
        ),
    },
    "attribution": {
        "shapes": build_attribution(lambda values, *_: values[1:]),
        "awkward_text": build_attribution(
            lambda v, m, items: v + len(items[1].text.string.encode("ascii")) if items[1:] else v
        ),
        "order": build_attribution(lambda values, _, items: values * len(items)),
        "repeatable": build_attribution(lambda values, *_: values * random.random()),
        "inputs_unchanged": build_attribution(lambda _, __, items: items[0].text.words.sort()),
        "model_unchanged": build_attribution(
            lambda _, model, __: object.__setattr__(model.predictor, "power", 3)
        ),
        "linear_signs": build_attribution(lambda values, *_: -values),
        "additivity": build_attribution(lambda values, *_: 2 * values, Traits(additive=True)),
    },
    "topics": {
        "shapes": build_topic_source(lambda request: Topics(["a"], ["soup"], [[-1.0]])),
        "awkward_text": build_topic_source(
            lambda request: "".join(request.corpus.texts).encode("ascii") and None
        ),
        "repeatable": build_topic_source(
            lambda request: Topics("ab", ["soup"], [[1, random.random()]])
        ),
        "inputs_unchanged": build_topic_source(lambda request: request.sample.ids.sort()),
    },
    "weighting": {
        "shapes": build_weighting(transform=np.negative),
        "chunks": build_weighting(lambda chunks: [next(chunks)]),
        "zero_weight": build_weighting(weigh=np.ones_like),
        "repeatable": build_weighting(transform=lambda scores: scores * random.random()),
        "inputs_unchanged": build_weighting(
            weigh=lambda weights: np.multiply(weights, 2, out=weights)
        ),
        "larger_values": build_weighting(transform=np.reciprocal),
    },
    "detector": {
        "shapes": build_detector(effect=lambda request: -1),
        "one_model": build_detector(lambda request: request.analysis.models[1]),
        "awkward_text": build_detector(
            lambda request: "".join(request.analysis.strings).encode("ascii")
        ),
        "same_models": build_detector(effect=lambda request: 0.5),
        "repeatable": build_detector(effect=lambda request: random.random()),
        "inputs_unchanged": build_detector(lambda request: request.analysis.rows.sort()),
    },
    "reporter": {
        "declared_files": build_reporter(lambda _, folder: folder.write_text("b.txt", "x")),
        "one_model": build_reporter(lambda result, _: print(result.models[1].name)),
        "awkward_text": build_reporter(
            lambda r, folder: folder.write_text("a.html", r.topics.names[0])
        ),
        "inputs_unchanged": build_reporter(lambda result, _: result.rows.sort()),
    },
    "runner": {
        "declaration": MutableRunner(),
        "results": build_runner(lambda tasks: ((task, task.run()[::-1]) for task in tasks)),
        "no_tasks": build_runner(lambda tasks: [(task := next(tasks), task.run())]),
        "lazy": build_runner(lambda tasks: [(task, task.run()) for task in tasks]),
    },
    "truth": {"label_names": build_component(read_truth=read_first_label)},
    "meter": {"free_run": build_component(check_cost=lambda *_: "")},
    "metric": {"intervals": build_component(measure=measure_negative_value)},
    "tracer": {"rows": build_component(load_index=lambda *_: lambda _: [OUT_OF_RANGE_TRACE])},
    "table": {
        "repeatable": build_component(build_table=lambda *_: pd.DataFrame({"x": [random.random()]}))
    },
    "command": {
        "parser": build_component(
            configure=lambda _, parser: parser.add_argument("--n", help="100%"), run=lambda *_: 0
        )
    },
}


@pytest.mark.parametrize(
    ("kind", "name"), [(kind, name) for kind in FAULTY for name in FAULTY[kind]]
)
def test_a_faulty_component_fails_its_check(kind, name):
    outcomes = run_checks(kind, FAULTY[kind][name], example=Example(texts=TEXTS))
    assert outcomes[name]


@pytest.mark.parametrize(
    ("kind", "sound"),
    [
        ("corpus", build_reader(lambda: TEXTS)),
        ("model", build_model()),
        ("attribution", build_attribution(lambda values, *_: values)),
        ("topics", build_topic_source(lambda request: None)),
        ("weighting", build_weighting()),
        ("detector", build_detector()),
        ("reporter", build_reporter(lambda _, folder: folder.write_text("a.html", "x"))),
    ],
)
def test_the_same_components_pass_without_their_faults(kind, sound):
    assert not any(run_checks(kind, sound, example=Example(texts=TEXTS)).values())


def test_a_reader_that_edits_its_file_fails(cli):
    Path("mine.py").write_text(
        """
import attrs, pathlib, topiclens, topiclens.testing

@attrs.frozen(kw_only=True)
class Mine:
    source: pathlib.Path = attrs.field(metadata={"help": "a file"})

    def read(self, text_column, columns):
        self.source.write_text("emptied")
        return topiclens.Corpus(["a text"])

def build_example(directory):
    (directory / "a").write_text("a text")
    return topiclens.testing.Example(options={"source": directory / "a"})

@topiclens.hookimpl
def topiclens_corpus():
    return [topiclens.Component(name="mine", target=Mine, example=build_example)]
"""
    )
    status, output, _ = cli("plugins", "check", "corpus", "mine", "--plugin", "mine.py")
    assert (status, "FAILED  inputs_unchanged" in output, "ok      shapes" in output) == (
        1,
        True,
        True,
    )


def test_every_check_has_a_faulty_component():
    covered = {(kind, name) for kind in FAULTY for name in FAULTY[kind]} | {
        ("corpus", "inputs_unchanged")
    }
    assert {
        (kind, name) for kind in CHECKS for name in CHECKS[kind] if name != "declaration"
    } < covered
