"""Confidence interval coverage and false finding rates on simulated corpora."""

import numpy as np

from harness import parse_arguments, print_table
from simulation import CorpusSimulator, compute_section, has_findings

WEIGHTINGS = ("mean", "sum", "additive")


def measure_coverage(kind, text_count, options):
    rng = np.random.default_rng([options.seed, text_count, len(kind)])
    simulator = CorpusSimulator(kind, rng)
    estimands = simulator.compute_estimands(text_count, 2000, rng)
    tallies = {name: np.zeros((4, len(simulator.names))) for name in WEIGHTINGS}
    false_finding_counts = dict.fromkeys(WEIGHTINGS, 0)
    for _ in range(options.corpora):
        ids, offsets = simulator.sample_corpus(text_count, rng)
        values_a, values_b, replicate_values = (
            simulator.sample_values(model, ids, rng) for model in (0, 1, 0)
        )
        for name in WEIGHTINGS:
            section = compute_section(
                simulator.build_statistics_input(ids, offsets, values_a, values_b), name
            )
            expected_a, expected_b = estimands[name]
            differences, importances = section.differences, section.importances
            difference_covered = (differences.low[0, 0] <= expected_a - expected_b) & (
                expected_a - expected_b <= differences.high[0, 0]
            )
            importance_covered = (importances.low[:, 0] <= estimands[name]) & (
                estimands[name] <= importances.high[:, 0]
            )
            is_reliable = ~section.thin[0]
            tallies[name] += [
                is_reliable,
                is_reliable * difference_covered,
                is_reliable * importance_covered.mean(0),
                ~is_reliable * difference_covered,
            ]
            false_finding_counts[name] += has_findings(
                simulator.build_statistics_input(ids, offsets, values_a, replicate_values), name
            )
    for name, (
        reliable_counts,
        difference_covered,
        importance_covered,
        thin_covered,
    ) in tallies.items():
        is_often_reliable = reliable_counts >= options.corpora / 2
        yield {
            "topics": kind,
            "texts": text_count,
            "weighting": name,
            "unmarked": reliable_counts.mean() / options.corpora,
            "differences": difference_covered.sum() / reliable_counts.sum(),
            "worst topic": (
                difference_covered[is_often_reliable] / reliable_counts[is_often_reliable]
            ).min(),
            "importances": importance_covered.sum() / reliable_counts.sum(),
            "worst": (
                importance_covered[is_often_reliable] / reliable_counts[is_often_reliable]
            ).min(),
            "marked": thin_covered.sum() / ((options.corpora - reliable_counts).sum() or np.nan),
            "any false finding": false_finding_counts[name] / options.corpora,
        }


if __name__ == "__main__":
    options = parse_arguments(__doc__, corpora=125)
    for topics in ("lda", "lexicon"):
        for texts in (300, 1000):
            print_table(list(measure_coverage(topics, texts, options)))
