"""The payload of texts that a pair predicts differently, or that the only model misclassifies."""

from collections import Counter
from typing import Any

import numpy as np

from topiclens import Masks, Result, Scored, printable
from topiclens_plugins.reporter.common.ordering import PairFindings
from topiclens_plugins.reporter.html.page_texts import TextPayload

_MAX_TRANSITIONS = 200
_OUTCOMES = ("broken", "wrong", "changed", "fixed", "same")


class ChangePayload:
    def __init__(self, result: Result, scored: Scored, pair_findings: PairFindings) -> None:
        self._result, self._scored, self._pair_findings = result, scored, pair_findings
        self._models = [0] if pair_findings.pair is None else result.pairs[pair_findings.pair]
        old_model, new_model = self._models[0], self._models[-1]
        was_right, is_right = scored.right(old_model), scored.right(new_model)
        if pair_findings.pair is None:
            self._outcomes = np.where(scored.labelled & ~is_right, "wrong", "same")
        else:
            conditions = [
                was_right & ~is_right,
                is_right & ~was_right,
                scored.changed(old_model, new_model),
            ]
            self._outcomes = np.select(conditions, ["broken", "fixed", "changed"], "same")
        self._is_changed: Masks = self._outcomes != "same"
        self._transitions = {
            index: self._get_transition(index)
            for index in np.flatnonzero(self._is_changed).tolist()
        }
        self._top_transitions = Counter(self._transitions.values()).most_common(_MAX_TRANSITIONS)

    def _get_transition(self, index: int) -> tuple[str, str]:
        scored, (old_model, new_model) = self._scored, (self._models[0], self._models[-1])
        before, after = scored.models[old_model], scored.models[new_model]
        if self._pair_findings.pair is None:
            return scored.true(index), scored.said(new_model, index)
        if after.predicted is None and not (before.failed[index] or after.failed[index]):
            differences = after.scores[index] - before.scores[index]
            is_higher = differences[abs(differences).argmax()] > 0
            return "its score", "a higher one" if is_higher else "a lower one"
        return scored.said(old_model, index), scored.said(new_model, index)

    def serialize_transitions(self) -> dict[str, Any]:
        """Return each transition between labels, with its total, broken and fixed text counts."""
        outcome_counts = Counter(
            (transition, self._outcomes[index]) for index, transition in self._transitions.items()
        )
        return {
            "changeCount": len(self._transitions),
            "transitions": [
                [
                    *map(printable, transition),
                    count,
                    outcome_counts[transition, "broken"],
                    outcome_counts[transition, "fixed"],
                ]
                for transition, count in self._top_transitions
            ],
        }

    def serialize_texts(
        self, text_payload: TextPayload, max_texts: int, max_bytes: int
    ) -> list[dict[str, Any]]:
        """Add up to `max_texts` texts to `text_payload`, within `max_bytes`, and list them.

        The order is: findings' examples, texts with word values, worst outcome, largest shift.
        """
        scored, rows = self._scored, self._scored.rows
        finding_masks, is_example = {}, np.zeros(len(rows), bool)
        for numbered in self._pair_findings.findings:
            example_mask = np.isin(rows, numbered.finding.texts)
            finding_masks[numbered.number] = example_mask | (
                self._is_changed & np.isin(rows, numbered.finding.members)
            )
            is_example |= example_mask
        scores = np.nan_to_num([scored.models[model].scores for model in self._models])
        has_values = np.isin(
            rows, [*self._result.rows, *(reading.row for reading in self._result.readings)]
        )
        ranks = np.select(
            [self._outcomes == outcome for outcome in _OUTCOMES], range(len(_OUTCOMES))
        )
        order = np.lexsort((-np.ptp(scores, axis=0).max(axis=1), ranks, ~has_values, ~is_example))
        transition_indices = {
            transition: position for position, (transition, _) in enumerate(self._top_transitions)
        }
        entries = []
        for index in order[(self._is_changed | is_example)[order]][:max_texts].tolist():
            label = scored.telling_label(index, self._models, len(self._result.labels))
            if not text_payload.add_text(int(rows[index]), label, self._models, max_bytes):
                break
            entries.append(
                {
                    "row": int(rows[index]),
                    "label": label,
                    "outcome": str(self._outcomes[index]),
                    "transition": transition_indices.get(self._transitions.get(index, ("", ""))),
                    "labels": self._list_labels(index),
                    "findings": [number for number, mask in finding_masks.items() if mask[index]],
                }
            )
        return entries

    def _list_labels(self, index: int) -> list[int]:
        """Return the true and predicted label indices of the scored text at `index`."""
        scored = self._scored
        label_masks = [scored.models[model].predicted for model in self._models]
        label_masks += [scored.truth.labels] if scored.truth and scored.labelled[index] else []
        return sorted(
            {
                int(label)
                for mask in label_masks
                if mask is not None
                for label in np.flatnonzero(mask[index])
            }
        )
