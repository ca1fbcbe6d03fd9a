"""Looks up a finding's words in each model's training data."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

import attrs

from topiclens import Finding, Trace, TrainingIndex, TrainingSource, word_keys
from topiclens_plugins.tracer.training_data import TrainingData, read_training_data

_MAX_ROWS = 10


@attrs.frozen(kw_only=True)
class Words:
    """Counts, by label, the training texts that contain the words of each finding."""

    def load_index(self, data: Mapping[str, TrainingSource]) -> TrainingIndex:
        return partial(_trace_findings, read_training_data(data))


def _trace_findings(
    data: Mapping[str, TrainingData], findings: Iterable[Finding]
) -> Iterator[Trace]:
    queries = dict.fromkeys((x.words, x.needs_all) for x in findings if x.words)
    if not (query_words := {word for words, _ in queries for word in words}):
        return
    words_by_model = {
        name: {row: query_words.intersection(word_keys(text)) for row, text in train.texts.items()}
        for name, train in data.items()
    }
    for words, needs_all in queries:
        min_count = len(words) if needs_all else 1
        rows = {
            name: [
                row for row, keys in by_row.items() if len(keys.intersection(words)) >= min_count
            ]
            for name, by_row in words_by_model.items()
        }
        for name, train in data.items():
            counts = Counter(train.labels[row] for row in rows[name] if train.labels)
            totals = Counter(train.labels.values())
            base_rates = {label: totals[label] / len(train.labels) for label in counts}
            lifts = {label: count / base_rates[label] for label, count in counts.items()}
            yield Trace(
                words=words,
                needs_all=needs_all,
                model=name,
                texts=len(rows[name]),
                total=len(train.texts),
                labels=dict(counts.most_common()),
                usual=base_rates,
                rows=_rank_rows(name, rows, data, lifts),
            )


def _rank_rows(
    name: str,
    rows: Mapping[str, list[int]],
    data: Mapping[str, TrainingData],
    lifts: dict[str, float],
) -> tuple[int, ...]:
    """Return the top `rows` of the model `name`: relabelled ones first, then by label `lifts`."""
    train = data[name]
    if not train.labels:
        return tuple(rows[name][:_MAX_ROWS])
    reference_labels = {
        reference.texts[row]: reference.labels[row]
        for reference_name, reference in data.items()
        if reference_name != name and reference.labels
        for row in rows[reference_name]
    }

    def get_priority(row: int) -> tuple[bool, float]:
        label = train.labels[row]
        return reference_labels.get(train.texts[row], label) != label, lifts[label]

    return tuple(sorted(rows[name], key=get_priority, reverse=True)[:_MAX_ROWS])
