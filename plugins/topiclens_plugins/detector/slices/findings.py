"""Conversion of a slice to a finding: its values, wording, effect and example texts."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from topiclens import Finding, Floats, Ints, Masks, Scored
from topiclens.toolkit import counted, metrics, word_list
from topiclens_plugins.detector.common.candidates import Candidate, Candidates
from topiclens_plugins.detector.common.edits import AblationResult, select_first_per_cluster
from topiclens_plugins.detector.slices.search import Slice

_MAX_LISTED_WORDS, _MAX_LISTED_TOPIC_WORDS = 6, 3
_MIN_LISTED_WORD_TEXT_COUNT = 3  # a rarer word in a sentence could identify someone
_MIN_DOMINANT_CHANGE_FRACTION = 0.7  # of the changed texts, for one change of label to be reported
_PHRASE_BY_EDIT_TYPE = {
    "delete": "Without those words",
    "lowercase": "In lower case",
    "truncate": "Cut short,",
}


@attrs.frozen(eq=False)
class FindingBuilder:
    """Builds findings for a pair of models or, if `old_index` is None, for one model.

    Only the texts in `usable_mask` count.
    """

    scored: Scored
    candidates: Candidates
    usable_mask: Masks
    pair: int | None
    old_index: int | None
    new_index: int

    def build_finding(
        self,
        remaining_mask: Masks,
        slice_: Slice,
        ablation: AblationResult | None = None,
        p_value: float | None = None,
    ) -> Finding:
        """Return the finding for `slice_`. By default, `p_value` follows from its penalized score.

        Its harm counts only the texts in `remaining_mask`, which no earlier finding accounts for.
        """
        scored, candidate = self.scored, slice_.candidate
        text_mask = candidate.text_mask & self.usable_mask
        old_index = self.new_index if self.old_index is None else self.old_index
        change = metrics.change(scored, old_index, self.new_index, np.flatnonzero(text_mask))
        name = candidate.name or f"with {self._format_words(candidate)}"
        words, topic_words = candidate.words, []
        if candidate.kind == "topic":
            words = self._sort_words_by_excess(slice_)
            topic_words = self.candidates.filter_by_frequency(
                words[:_MAX_LISTED_TOPIC_WORDS], _MIN_LISTED_WORD_TEXT_COUNT
            )
        values = {**candidate.values, **self._compute_values(change, text_mask)}
        if ablation and ablation.text_count:
            values |= {
                "edit_type": candidate.edit_type,
                "ablated_count": ablation.text_count,
                "reverted_count": ablation.reverted_count,
                "control_reverted_count": ablation.control_reverted_count,
            }
        sentence, elaboration = _describe_slice(values, name, topic_words)
        return Finding(
            kind=candidate.kind,
            values=values,
            sentence=sentence,
            rest=elaboration,
            about=name,
            words=words,
            needs_all=candidate.needs_all,
            members=scored.rows[text_mask],
            texts=scored.rows[self._select_examples(slice_)],
            p=min(1, math.exp(min(0, -slice_.penalized_score))) if p_value is None else p_value,
            pair=self.pair,
            **self._compute_effect_fields(change, text_mask, remaining_mask),
        )

    def _compute_values(self, change: metrics.Change, text_mask: Masks) -> dict[str, Any]:
        """Return the names, counts and accuracies of the slice `text_mask`, from its `change`."""
        scored = self.scored
        values: dict[str, Any] = {"text_count": change.texts}
        if self.old_index is None:
            values["model"] = scored.models[self.new_index].name
            values["accuracy"] = change.accuracy_b or 0.0
            is_correct_outside = scored.right(self.new_index)[self.usable_mask & ~text_mask]
            if len(is_correct_outside):
                values["outside_accuracy"] = is_correct_outside.mean()
            return values
        values |= {
            "model_a": scored.models[self.old_index].name,
            "model_b": scored.models[self.new_index].name,
            "changed_count": change.changed,
        }
        if change.labelled:
            values |= {"accuracy_a": change.accuracy_a, "accuracy_b": change.accuracy_b}
        if change.moved >= _MIN_DOMINANT_CHANGE_FRACTION * change.changed > 0:
            values |= {"source_label": change.source, "target_label": change.target}
        return values

    def _compute_effect_fields(
        self, change: metrics.Change, text_mask: Masks, remaining_mask: Masks
    ) -> dict[str, Any]:
        scored, has_accuracy_loss = self.scored, self.old_index is not None and change.labelled > 0
        losses: Floats | Masks
        if self.old_index is None:
            unit, losses = "share of its texts that is wrong", ~scored.right(self.new_index)
        elif has_accuracy_loss:
            unit = "accuracy lost on its texts"
            losses = metrics.lost(scored, self.old_index, self.new_index)
            text_mask = text_mask & scored.labelled
        else:
            unit = "share of its texts that changed"
            losses = scored.changed(self.old_index, self.new_index)
        estimate = metrics.mean_of(scored, losses, text_mask)
        return {
            "effect": max(0, estimate.value),
            "low": estimate.low,
            "high": estimate.high,
            "unit": unit,
            "harm": losses[text_mask & remaining_mask].sum() / len(text_mask),
            "is_gated": has_accuracy_loss and estimate.value > 0,
        }

    def _sort_words_by_excess(self, slice_: Slice) -> tuple[str, ...]:
        """Return the words of `slice_`, by descending excess of their signal over the baseline."""
        totals, counts = self.candidates.sum_signal_by_word(slice_.signal, self.usable_mask)
        excesses = totals - slice_.baseline_mean * counts
        excess_by_word = dict(zip(self.candidates.vocabulary, excesses, strict=True))
        return tuple(sorted(slice_.candidate.words, key=lambda word: -excess_by_word[word]))

    def _format_words(self, candidate: Candidate) -> str:
        words = self.candidates.filter_by_frequency(candidate.words, _MIN_LISTED_WORD_TEXT_COUNT)
        listed_words = [word_list([word]) for word in words[:_MAX_LISTED_WORDS]]
        *leading, last = listed_words or ["a rare word"]
        if omitted_count := len(candidate.words) - len(leading) - 1:
            leading, last = [*leading, last], counted(omitted_count, "other word")
        if candidate.needs_all:
            return f"both {leading[0]} and {last}"
        return f"{', '.join(leading)} or {last}" if leading else last

    def _select_examples(self, slice_: Slice) -> Ints:
        """Return the indices of up to 3 texts of `slice_`, from distinct clusters.

        Texts with a large shift, a wrong prediction and few words are preferred.
        """
        scored = self.scored
        indices = np.flatnonzero(slice_.candidate.text_mask & (slice_.signal > 0))
        log_lengths = np.log(np.maximum(self.candidates.text_lengths[indices], 10))
        is_wrong = scored.labelled[indices] & ~scored.right(self.new_index)[indices]
        priorities = slice_.signal[indices] + 0.5 * is_wrong - 0.15 * log_lengths
        ranked_indices = indices[np.argsort(-priorities, kind="stable")]
        return select_first_per_cluster(ranked_indices, scored.clusters)[:3]


def _describe_slice(
    values: Mapping[str, Any], name: str, topic_words: Sequence[str]
) -> tuple[str, str]:
    """Return the `sentence` and `rest` of a slice finding with these `values`.

    `name` and `topic_words` may quote the user's data, so they are not in `values`.
    """
    word_note = f" (above all {word_list(topic_words)})" if topic_words else ""
    sentence = f"Texts {name}{word_note}: {counted(values['text_count'], 'text')}"
    is_single_model = "model" in values
    if is_single_model:
        sentence += f", on which the accuracy of {values['model']} is {values['accuracy']:.0%}"
        if "outside_accuracy" in values:
            sentence += f", against {values['outside_accuracy']:.0%} on the others"
    elif "accuracy_a" in values:
        sentence += (
            f", accuracy {values['accuracy_a']:.0%} for {values['model_a']} and "
            f"{values['accuracy_b']:.0%} for {values['model_b']}"
        )
    else:
        rate = values["changed_count"] / max(1, values["text_count"])
        sentence += f", of which {values['model_b']} changes {rate:.0%} from {values['model_a']}"
    if "source_label" in values:
        sentence += f", mostly {values['source_label']} -> {values['target_label']}"
    if "ablated_count" not in values:
        return sentence, ""
    edit = _PHRASE_BY_EDIT_TYPE[values["edit_type"]]
    ablated_count, reverted_count = values["ablated_count"], values["reverted_count"]
    if reverted_count < ablated_count / 4:
        outcome = "the error stays" if is_single_model else "the models still differ"
        return sentence, f"{edit} {outcome}, so the rest of these texts matters too"
    if reverted_count <= values["control_reverted_count"]:  # the control is equally effective
        return sentence, ""
    outcome = "the error goes" if is_single_model else "the models agree again"
    return sentence, f"{edit} {outcome}, in {reverted_count} of the {ablated_count} texts tried"
