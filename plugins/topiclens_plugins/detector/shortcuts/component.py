"""Detection of words that affect only one model's scores, even if no prediction changes yet."""

from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from topiclens import AnalysisView, Detection, DetectionRequest, Finding, Floats
from topiclens.toolkit import jackknife
from topiclens_plugins.detector.common.edits import insert_word, select_first_per_cluster
from topiclens_plugins.detector.common.gating import GateOption
from topiclens_plugins.detector.shortcuts.word_differences import (
    ShortcutCandidate,
    WordValueDifferences,
)

_MAX_CANDIDATE_COUNT, _MAX_INSERTED_WORD_COUNT = 4, 10
_MIN_TEXT_COUNT, _MAX_TEXT_COUNT = 20, 120
_MIN_CONFIRMED_FRACTION = 0.15  # of the difference in word values, which insertion must reproduce
_UNIT = "twice the standard deviation of the scores"


@attrs.frozen(kw_only=True)
class Shortcuts(GateOption):
    """Finds words, or a topic's words, whose values differ far more than those of other words.

    It confirms them by inserting them into texts that lack them, with other words as a control.
    """

    def detect(self, request: DetectionRequest) -> Detection:
        findings, p_values = [], []
        for view in request.views:
            if view.pair is None or len(view.of.texts) < _MIN_TEXT_COUNT or _is_label_unused(view):
                continue
            differences = WordValueDifferences(view, request.replicates.clusters)
            candidates = list(_find_candidates(request, view, differences))
            for candidate in candidates[:_MAX_CANDIDATE_COUNT]:
                finding = _test_candidate(request, view, differences, candidate)
                p_values.append(finding.p if finding else 1.0)
                if finding:
                    findings += [self.apply_gate_option(finding, request), _build_detail(finding)]
        return Detection(findings, np.array(p_values, float))


def _is_label_unused(view: AnalysisView) -> bool:
    """Return whether the label of `view` is one of several, and neither model ever predicts it.

    Its scores are then mostly noise.
    """
    label_masks = [view.result.models[model].predicted for model in view.models]
    is_predicted = any(mask is None or mask[:, view.label].any() for mask in label_masks)
    return len(view.result.distinct_labels) > 1 and not is_predicted


def _find_candidates(
    request: DetectionRequest, view: AnalysisView, differences: WordValueDifferences
) -> Iterator[ShortcutCandidate]:
    """Yield the outlying topics in `differences`, then its outlying words.

    A word of `request.earlier` or of an earlier candidate is omitted, as is a topic that it heads.
    """
    reported_words = {
        word for finding in request.earlier if finding.pair == view.pair for word in finding.words
    }
    topic_candidates = sorted(
        differences.find_topic_candidates(), key=lambda candidate: -abs(candidate.differences).sum()
    )
    for candidate in (*topic_candidates, *differences.find_word_candidates()):
        words = view.spelt(candidate.word_ids)
        if candidate.topic is None:
            is_new = np.array([word not in reported_words for word in words], bool)
            candidate = ShortcutCandidate(candidate.word_ids[is_new], candidate.differences[is_new])
        if len(candidate.word_ids) and (candidate.topic is None or words[0] not in reported_words):
            yield candidate
        reported_words.update(words)


def _test_candidate(
    request: DetectionRequest,
    view: AnalysisView,
    differences: WordValueDifferences,
    candidate: ShortcutCandidate,
) -> Finding | None:
    """Return a finding if inserting the words of `candidate` reproduces their `differences`.

    The host texts lack those words and so did not select them: the p-value has no selection bias.
    """
    analysis, rng = request.analysis, np.random.default_rng(request.seed)
    word_ids, clusters = candidate.word_ids, request.replicates.clusters
    is_candidate_word = np.isin(analysis.tokens.ids, word_ids)
    contains_word = np.bincount(analysis.tokens.owners, is_candidate_word, len(analysis.rows)) > 0
    host_indices = select_first_per_cluster(np.arange(len(view.of.texts)), clusters)
    host_indices = host_indices[~contains_word[view.of.texts[host_indices]]][:_MAX_TEXT_COUNT]
    control_word_ids = np.setdiff1d(np.flatnonzero(differences.cluster_counts), word_ids)
    if len(host_indices) < _MIN_TEXT_COUNT or not len(control_word_ids):
        return None
    word_indices = np.arange(len(host_indices)) % min(len(word_ids), _MAX_INSERTED_WORD_COUNT)
    inserted_words = view.spelt(word_ids[word_indices])
    control_words = view.spelt(rng.choice(control_word_ids, len(host_indices)))
    texts = [analysis.text(index) for index in view.of.texts[host_indices]]
    positions = [int(rng.integers(len(text) + 1)) for text in texts]
    edited_texts = [
        insert_word(text, position, word)
        for words in (inserted_words, control_words)
        for text, position, word in zip(texts, positions, words, strict=True)
    ]
    scores = np.array([request.score(model, edited_texts)[:, view.label] for model in view.models])
    effects: Floats = np.nan_to_num(np.subtract(*np.split(scores, 2, axis=1)))
    effects_a, effects_b = jackknife.ratio(effects, differences.units[:, None])
    expected_differences = candidate.differences[word_indices]
    blocks = jackknife.assign_blocks(clusters[host_indices])
    replicates = jackknife.mean((effects_b - effects_a) * np.sign(expected_differences), blocks)
    estimate = jackknife.interval(replicates, -1e9, 1e9)
    if not estimate.value >= _MIN_CONFIRMED_FRACTION * abs(expected_differences).mean():
        return None
    example_indices = [index for index in view.examples_of(word_ids[:3]).tolist() if index >= 0]
    dominant_model = differences.get_dominant_model(word_ids)
    values = {
        "model_a": view.names[0],
        "model_b": view.names[1],
        "dominant_model": dominant_model,
        "label": analysis.labels[view.label],
        "is_only_label": len(analysis.distinct_labels) <= 1,
        "word_count": len(word_ids),
        "host_text_count": len(host_indices),
        "has_one_direction": len(set(np.sign(expected_differences))) == 1,
        "insertion_effect_a": effects[0].mean(),
        "insertion_effect_b": effects[1].mean(),
        "mean_absolute_difference": abs(effects[1] - effects[0]).mean(),
    }
    topic_name = None if candidate.topic is None else analysis.topics.names[candidate.topic]
    sentence, elaboration = _describe_shortcut(values, topic_name)
    return Finding(
        kind="shortcut",
        values=values,
        sentence=sentence,
        rest=elaboration,
        leans=dominant_model,
        effect=estimate.value,
        low=estimate.low,
        high=estimate.high,
        unit=_UNIT,
        harm=estimate.value * contains_word[view.of.texts].mean(),
        p=jackknife.p_of_zero(replicates),
        pair=view.pair,
        label=view.label,
        topic=candidate.topic,
        about="words",
        reason="shortcut",
        words=view.spelt(word_ids[:_MAX_INSERTED_WORD_COUNT]),
        texts=analysis.rows[list(dict.fromkeys(example_indices))],
    )


def _describe_shortcut(values: Mapping[str, Any], topic_name: str | None) -> tuple[str, str]:
    """Return the `sentence` and `rest` of a shortcut finding with these `values`."""
    old, new, dominant = values["model_a"], values["model_b"], values["dominant_model"]
    subject = "these words" if values["word_count"] > 1 else "this word"
    if topic_name is not None:
        subject += f" of “{topic_name}”"
    if dominant:
        sentence = f"{dominant} leans more on {subject} than {old if dominant == new else new} does"
    else:
        sentence = f"{new} and {old} read {subject} differently"
    if values["has_one_direction"]:
        amount = (
            f"{values['insertion_effect_b']:+.3f} in {new} and "
            f"{values['insertion_effect_a']:+.3f} in {old}"
        )
    else:
        amount = f"amounts that are {values['mean_absolute_difference']:.3f} apart"
    # With several labels, the reports add the label's name.
    score = f"score of {values['label']}" if values["is_only_label"] else "score"
    return sentence, f"Added to other texts, one moves the {score} by {amount}"


def _build_detail(finding: Finding) -> Finding:
    """Return a copy of `finding` that flags its words in the table of word differences."""
    return attrs.evolve(
        finding, kind="word", about="word", topic=None, level="detail", is_gated=False
    )
