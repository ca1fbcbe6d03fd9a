"""The gate's verdict and findings for injected faults, and for harmless differences.

The pysubgroup baseline pins an older numpy, so install it with `pip install --no-deps pysubgroup
statsmodels patsy`.
"""

import itertools
import tempfile

import numpy as np
import pandas as pd

import planted
import slice_peers
import topiclens
from harness import parse_arguments, print_table, time_call
from linear_shortcuts import benchmark_shortcuts
from topiclens.components.resolution import resolve_component
from topiclens.toolkit import metrics

MODEL_KINDS = ("tiny", "linear")
BASELINES = {"scan": slice_peers.scan_words, "pysubgroup": slice_peers.search_subgroups}
MIN_LEARNED_DROP, MIN_STRONG_DROP, MIN_TEXTS, MIN_PRECISION = 0.05, 0.2, 30, 0.7


def compare_models(old, new, data, cache, use_truth=True, **options):
    columns = {"text_column": "text", "cluster_column": "cluster"}
    columns["truth_column"] = "label" if use_truth else None
    models = {"old": old, "new": new}
    return topiclens.compare(data, models, **columns, fail_above=0.02, cache=cache, **options)


def is_fault_identified(fault, words, description, is_affected):
    """Return whether `words` or `description` match `fault`, and most of `is_affected` is true."""
    mentions_fault = not fault.words.isdisjoint(words) or bool(
        fault.trait and fault.trait in description
    )
    return bool(mentions_fault and len(is_affected) and is_affected.mean() >= MIN_PRECISION)


def is_identified_by_first_finding(result, fault, is_affected):
    finding = result.findings[0] if result.findings else None
    return bool(finding) and is_fault_identified(
        fault, finding.words, finding.about, is_affected[list(finding.members)]
    )


def run_baselines(result, data):
    occurrences, differences = slice_peers.build_inputs(
        result, data.text.to_numpy()[result.scored.rows]
    )
    for name, search in BASELINES.items():
        score, words = search(occurrences, differences)
        yield name, score, words, result.scored.rows[occurrences[words].all(axis=1)]


def build_seed_pairs(kind, task, fault_set):
    models = [
        planted.build_model_spec(kind, task, seed) for seed in planted.list_seeds(task, fault_set)
    ]
    return list(itertools.combinations(models, 2))


def evaluate_fault(kind, task, fault, fault_set, cache, noise_thresholds):
    old = planted.build_model_spec(kind, task, planted.list_seeds(task, fault_set)[0])
    new = planted.build_model_spec(
        kind, task, planted.derive_fault_seed(task, fault_set, fault), fault
    )
    data = planted.build_test_data(task, fault)
    is_affected = data.text.map(fault.affects_text).to_numpy()
    result = compare_models(old, new, data, cache, attribution="none")
    unlabelled_result = compare_models(old, new, data, cache, use_truth=False, attribution="none")
    change = metrics.change(result.scored, 0, 1, np.flatnonzero(is_affected[result.scored.rows]))
    row = {"model": kind, "task": task, "fault": fault.name, "texts": change.texts}
    row |= {"lost": change.accuracy_a - change.accuracy_b, "gate": result.gate.verdict}
    row |= {
        "named": is_identified_by_first_finding(result, fault, is_affected),
        "no truth": is_identified_by_first_finding(unlabelled_result, fault, is_affected),
    }
    for name, score, words, rows in run_baselines(result, data):
        # A baseline cannot report a trait, so accept any word that selects the fault's texts.
        row[name] = is_fault_identified(fault, words, fault.trait, is_affected[rows])
        row[f"{name}, held"] = row[name] and score > noise_thresholds[name]
    return row | {"first": "".join(finding.about for finding in result.findings[:1])[:50]}


def benchmark_faults(options, cache):
    """Print detection rates. A baseline's threshold is its top score on the task's seed pairs."""
    rows, false_alarms = [], []
    for kind, task in itertools.product(MODEL_KINDS, planted.TASKS):
        data, noise_thresholds = planted.build_test_data(task), dict.fromkeys(BASELINES, 0)
        for old, new in build_seed_pairs(kind, task, options.set):
            result = compare_models(old, new, data, cache, attribution="none")
            unlabelled_result = compare_models(
                old, new, data, cache, use_truth=False, attribution="none"
            )
            has_findings = {
                "findings": bool(result.findings),
                "with no truth": bool(unlabelled_result.findings),
            }
            false_alarms.append({"model": kind, "pairs": 1, **has_findings, result.gate.verdict: 1})
            for name, score, _, _ in run_baselines(result, data):
                noise_thresholds[name] = max(noise_thresholds[name], score)
        rows += [
            evaluate_fault(kind, task, fault, options.set, cache, noise_thresholds)
            for fault in planted.list_faults(task, options.set)
            # A linear model cannot represent interactions between words.
            if not (kind == "linear" and fault.name.startswith("context"))
        ]
    table = pd.DataFrame(rows)
    print_table(table, digits=2)
    is_strong = (table.lost >= MIN_STRONG_DROP) & (table.texts >= MIN_TEXTS)
    strength = np.select(
        [is_strong, table.lost >= MIN_LEARNED_DROP], ["strong", "weak"], "not learned"
    )
    counts = table.select_dtypes(bool).assign(faults=1, failed=table.gate == "fail")
    print_table(counts.groupby([strength, table.model]).sum().reset_index())
    print_table(pd.DataFrame(false_alarms).groupby("model").sum().reset_index())


def benchmark_seeds(options, cache):
    """Compare models that differ only by seed or precision, with the default attribution."""
    rows = []
    for task in planted.TASKS:
        pairs = build_seed_pairs("tiny", task, options.set)
        if task == "cebab":
            pairs.append((pairs[0][0], pairs[0][0] | {"precision": "bfloat16"}))
        for old, new in pairs:
            result = compare_models(old, new, planted.build_test_data(task), cache)
            change = metrics.change(result.scored, 0, 1)
            row = {"task": task, "changed": change.changed / change.texts}
            row |= {"lost": change.accuracy_a - change.accuracy_b, "gate": result.gate.verdict}
            rows.append(row | {"findings": " ".join(map(result.sentence, result.findings))})
    print_table(rows)


def benchmark_larger_model(options, cache):
    """Compare 3-layer MiniLM models on CEBaB: two more seeds, and the first three faults."""
    seeds, data = planted.list_seeds("cebab", options.set), planted.build_test_data("cebab")
    old = planted.build_model_spec("minilm", "cebab", seeds[0])
    for seed in seeds[1:3]:
        new = planted.build_model_spec("minilm", "cebab", seed)
        compare_models(old, new, data, cache, attribution="none", report="terminal")
    zero_thresholds = dict.fromkeys(BASELINES, 0)
    faults = planted.list_faults("cebab", options.set)[:3]
    rows = [
        evaluate_fault("minilm", "cebab", fault, options.set, cache, zero_thresholds)
        for fault in faults
    ]
    print_table(pd.DataFrame(rows).filter(regex="^(?!.*held)"), digits=2)


def benchmark_speed(options, _):
    """Time the verdict from an empty store, against loading and scoring each model once."""
    rows, data = [], planted.build_test_data("cebab")
    fault = planted.list_faults("cebab", options.set)[2]
    seeds = planted.list_seeds("cebab", options.set)
    cases = {}
    for kind in ("tiny", "minilm"):
        old = planted.build_model_spec(kind, "cebab", seeds[0])
        cases[f"{kind}, seeds"] = old, planted.build_model_spec(kind, "cebab", seeds[1])
        seed = planted.derive_fault_seed("cebab", options.set, fault)
        cases[f"{kind}, a fault"] = old, planted.build_model_spec(kind, "cebab", seed, fault)

    def score_texts(*specs):
        return [
            resolve_component("model", spec).instance.load("cpu").predict(list(data.text))
            for spec in specs
        ]

    score_texts(cases["tiny, seeds"][0])  # warm-up, to exclude import time
    for name, (old, new) in cases.items():
        with tempfile.TemporaryDirectory() as empty_cache:
            verdict_seconds, _ = time_call(
                compare_models, old, new, data, empty_cache, attribution="none"
            )
        scoring_seconds, _ = time_call(score_texts, old, new)
        rows.append(
            {
                "models": name,
                "scoring": scoring_seconds,
                "verdict": verdict_seconds,
                "ratio": verdict_seconds / scoring_seconds,
            }
        )
    print_table(rows)


if __name__ == "__main__":
    parts = {
        "faults": benchmark_faults,
        "seeds": benchmark_seeds,
        "shortcuts": benchmark_shortcuts,
        "larger": benchmark_larger_model,
        "speed": benchmark_speed,
    }
    options = parse_arguments(__doc__, parts=list(parts), set="final", runs=20, cache="")
    with tempfile.TemporaryDirectory() as temporary_directory:
        for part in options.parts:
            parts[part](options, options.cache or temporary_directory)
