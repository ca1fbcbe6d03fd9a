"""`topiclens evaluate`: compares attribution methods on one model."""

import argparse
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import Any, cast

import attrs
import numpy as np
import pandas as pd

import topiclens
from topiclens import (
    Detection,
    DetectionRequest,
    Explanation,
    Floats,
    Ints,
    OutputFolder,
    Task,
    TopiclensError,
    toolkit,
)
from topiclens.toolkit import table_text
from topiclens_plugins.command._faithfulness import (
    METRICS,
    compute_faithfulness,
    compute_mean_interval,
    compute_rank_correlations,
)

_RANDOM_BASELINE = "(random)"
_UNUSED_SETTINGS = (
    "time_limit",
    "id_column",
    "group_column",
    "cluster_column",
    "min_effect",
    "causal_check",
    "fail_above",
)


@attrs.frozen(eq=False)
class Evaluation:
    faithfulness: pd.DataFrame
    agreement: pd.DataFrame
    cost: pd.DataFrame
    text_count: int
    truncated_count: int


@attrs.frozen(kw_only=True)
class Evaluate:
    """Reports faithfulness against a random baseline, agreement between methods, and cost."""

    def configure(self, parser: argparse.ArgumentParser) -> None:
        toolkit.add_inputs(parser)
        parser.add_argument(
            "--attribution",
            action="append",
            required=True,
            metavar="[NAME=]METHOD",
            help="repeatable",
        )
        toolkit.add_settings(parser, without=_UNUSED_SETTINGS, limit=100)

    def run(self, arguments: argparse.Namespace) -> int:
        if len(arguments.model) != 1:
            raise TopiclensError(f"evaluate takes one --model, not {len(arguments.model)}.")
        options = toolkit.run_options(arguments)
        output_path = options.pop("out", None)
        output_directory = OutputFolder(output_path)
        file_names = {name: f"{name}.csv" for name in ("faithfulness", "agreement", "cost")}
        output_directory.check(file_names.values() if output_path else ())
        evaluation = evaluate(arguments.data, arguments.model[0], **options)
        for name, file_name in file_names.items():
            table = getattr(evaluation, name)
            if output_path:
                output_directory.write_table(file_name, table)
            if len(table):
                print(name.capitalize())
                print(table_text(table), end="\n\n")
        print(
            f"On {evaluation.text_count} texts ({evaluation.truncated_count} cut), for each one's "
            "top label. Higher comprehensiveness and lower sufficiency are better. Each difference "
            "is paired with the method that it is against, and has a 95% interval."
        )
        return 0


@attrs.define
class _Measurements:
    """`costs` maps each method's name to its text count, model evaluations and seconds."""

    costs: dict[str, Floats] = attrs.field(factory=dict)
    mask_token: str = ""
    request: DetectionRequest | None = None


@attrs.frozen(kw_only=True)
class _Recorder:
    """A runner that times each method, and a detector that saves its request for later scoring."""

    measurements: Any

    def run(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, list[Explanation]]]:
        for task in tasks:
            model, name = task.model, task.attribution.name
            model.load()
            start_time, initial_evaluations = time.perf_counter(), model.evaluations
            explanations = task.explain(task.items)
            cost = [
                len(explanations),
                model.evaluations - initial_evaluations,
                time.perf_counter() - start_time,
            ]
            self.measurements.costs[name] = self.measurements.costs.get(name, 0) + np.array(cost)
            self.measurements.mask_token = model.mask_token
            yield task, explanations

    def detect(self, request: DetectionRequest) -> Detection:
        self.measurements.request = request
        return Detection()


def evaluate(data: Any, model: Any, attribution: Sequence[Any], **options: Any) -> Evaluation:
    """Compare the `attribution` methods on `model` and `data`.

    `options` are those of `topiclens.explain`.
    """
    with tempfile.TemporaryDirectory() as empty_store:  # cache hits would distort the timings
        return _evaluate_methods(data, model, attribution, options | {"cache": empty_store})


def _evaluate_methods(
    data: Any, model: Any, attribution: Sequence[Any], options: dict[str, Any]
) -> Evaluation:
    measurements = _Measurements()
    recorders = {
        "runner": _Recorder(measurements=measurements),
        "detector": _Recorder(measurements=measurements),
    }
    grid = topiclens.grid(
        data, [model], attribution=list(attribution), **{"limit": 100} | options | recorders
    )
    results = {combination.attribution: result for combination, result in grid.results.items()}
    if any(result.counts.interrupted for result in results.values()):
        raise KeyboardInterrupt
    request, first_result = (
        cast(DetectionRequest, measurements.request),
        next(iter(results.values())),
    )
    top_labels = request.score(0, first_result.strings).argmax(axis=1)
    word_values = {
        name: [
            result.models[0].values[result.positions(index), label]
            for index, label in enumerate(top_labels)
        ]
        for name, result in results.items()
    }
    # Exclude (other), and topics that contain no word of the sample.
    used_topics = np.flatnonzero(first_result.topics.weights.sum(axis=0))[:-1]
    topic_importances = {
        name: list(result.importances.share[0][:, used_topics]) for name, result in results.items()
    }
    agreement = [
        (
            method_a,
            method_b,
            *compute_mean_interval(
                compute_rank_correlations(word_values[method_a], word_values[method_b])
            ),
            compute_mean_interval(
                compute_rank_correlations(topic_importances[method_a], topic_importances[method_b])
            )[0],
        )
        for method_a, method_b in combinations(results, 2)
    ]
    costs = [
        (name, evaluations / text_count, seconds / text_count)
        for name, (text_count, evaluations, seconds) in measurements.costs.items()
    ]
    return Evaluation(
        faithfulness=_build_faithfulness_table(
            request, word_values, top_labels, measurements.mask_token
        ),
        agreement=pd.DataFrame(
            agreement, columns=["method_a", "method_b", "by_word", "low", "high", "by_topic"]
        ),
        cost=pd.DataFrame(costs, columns=["method", "evaluations_per_text", "seconds_per_text"]),
        text_count=len(first_result.rows),
        truncated_count=first_result.counts.cut,
    )


def _build_faithfulness_table(
    request: DetectionRequest, word_values: dict[str, list[Floats]], labels: Ints, mask_token: str
) -> pd.DataFrame:
    generator = np.random.default_rng(request.seed)
    random_values = [
        generator.random(length) for length in np.diff(request.analysis.tokens.offsets)
    ]
    rankings = {_RANDOM_BASELINE: random_values} | word_values
    rows = []
    # Deletion alone would favour the methods that delete.
    for removal, filler in (("delete", None), ("mask", mask_token)):
        score_drops = {
            name: compute_faithfulness(request, values, labels, filler)
            for name, values in rankings.items()
        }
        for column, metric in enumerate(METRICS):
            scores = {name: drops[:, column] for name, drops in score_drops.items()}
            rows.append(
                (
                    removal,
                    metric,
                    _RANDOM_BASELINE,
                    scores[_RANDOM_BASELINE].mean(),
                    "",
                    np.nan,
                    np.nan,
                    np.nan,
                )
            )
            for baseline, name in combinations(scores, 2):
                difference = compute_mean_interval(scores[name] - scores[baseline])
                rows.append((removal, metric, name, scores[name].mean(), baseline, *difference))
    columns = ["removal", "metric", "method", "score", "against", "difference", "low", "high"]
    return pd.DataFrame(rows, columns=columns)
