"""Cached scoring of full and edited texts, for every stage of a run."""

from collections.abc import Sequence

import attrs
import numpy as np

from topiclens.common.digests import digest
from topiclens.common.progress import progress
from topiclens.interfaces.segmentation import SEGMENTATION_VERSION, Text, segment
from topiclens.interfaces.values import Floats, Ints, Masks, Variants
from topiclens.models.cache import ModelCache
from topiclens.models.failures import MAX_SCORING_FAILURE_RATE, Failure, isolate_failures
from topiclens.models.loaded_model import LoadedModel
from topiclens.models.truncation import count_words_read, truncate_text

SCORING_BATCH_SIZE = 512


@attrs.frozen(eq=False)
class ScoreBatch:
    """For each text: its `scores`, its count of `words_read`, and its error, or "" if none.

    `decisions` has the shape of `scores`, or is None if the model returns none.
    """

    scores: Floats
    decisions: Masks | None
    words_read: Ints
    errors: list[str]

    @classmethod
    def concatenate(cls, batches: Sequence[ScoreBatch]) -> ScoreBatch:
        decisions = [batch.decisions for batch in batches if batch.decisions is not None]
        return cls(
            np.concatenate([batch.scores for batch in batches]),
            np.concatenate(decisions) if decisions else None,
            np.concatenate([batch.words_read for batch in batches]),
            [error for batch in batches for error in batch.errors],
        )


class CachedScorer:
    """One model's scores by its labels, with NaN for the texts on which it fails.

    A full text is scored once in a run, and once ever if `cache` needs no verification. `label_map`
    maps scores to the explained labels. A text's *output* is its scores, then any decisions.
    """

    def __init__(self, model: LoadedModel, label_map: Floats, cache: ModelCache) -> None:
        self.model, self.label_map, self.cache = model, label_map, cache
        self._outputs: dict[str, Floats | Failure] = {}
        self._label_count = len(model.labels)
        self._output_size = self._label_count * (1 + model.metadata.has_decisions)

    def score_texts(self, texts: Sequence[str]) -> ScoreBatch:
        """Score `texts` of any length and number, truncated to what the model reads."""
        batches = []
        with progress("Scoring", len(texts)) as bar:
            for start in range(0, max(1, len(texts)), SCORING_BATCH_SIZE):
                batch = list(map(segment, texts[start : start + SCORING_BATCH_SIZE]))
                batches.append(self.score_batch(batch))
                bar.update(len(batch))
        return ScoreBatch.concatenate(batches)

    def score_batch(self, texts: Sequence[Text]) -> ScoreBatch:
        # A row is a text's output and then its count of words read.
        rows, errors = np.empty((len(texts), self._output_size + 1)), [""] * len(texts)
        keys, entries = self._load_cached(texts)
        for index, key in enumerate(keys):
            if key in entries:
                rows[index] = np.frombuffer(entries[key], "<f8")
        missing = [index for index in range(len(texts)) if not keys or keys[index] not in entries]
        word_counts = {i: count_words_read(texts[i], self.model, [self.model]) for i in missing}
        strings = [
            truncate_text(texts[i], count, [self.model]).string for i, count in word_counts.items()
        ]
        rows[missing, :-1] = self._compute_outputs(strings)
        rows[missing, -1] = list(word_counts.values())
        for index, string in zip(missing, strings, strict=True):
            if isinstance(failure := self._outputs[string], Failure):
                errors[index] = failure.reason
        if keys and missing:  # a failure is not stored, so that the next run retries it
            packed = {keys[i]: rows[i].astype("<f8").tobytes() for i in missing if not errors[i]}
            self.cache.store.put_entries(self.cache.get_scope("scores"), packed)
        scores, flags = np.hsplit(rows[:, :-1], [self._label_count])
        decisions = flags == 1 if self.model.metadata.has_decisions else None
        return ScoreBatch(scores, decisions, rows[:, -1].astype(np.int64), errors)

    def _load_cached(self, texts: Sequence[Text]) -> tuple[list[str], dict[str, bytes]]:
        """Return the key of each of `texts` and the stored entries, or neither."""
        if self.cache.needs_verification:  # verifying stored scores costs as much as computing them
            return [], {}
        keys = [digest(SEGMENTATION_VERSION, text.identity)[:32] for text in texts]
        return keys, self.cache.store.get_entries(self.cache.get_scope("scores"), keys)

    def score_truncated_texts(self, texts: Sequence[str]) -> Floats:
        """Score `texts` that are already truncated to what the model reads."""
        return self._compute_outputs(texts)[:, : self._label_count]

    def _compute_outputs(self, texts: Sequence[str]) -> Floats:
        if new_texts := [text for text in dict.fromkeys(texts) if text not in self._outputs]:
            outcomes = isolate_failures(self._call_model, new_texts, MAX_SCORING_FAILURE_RATE)
            self._outputs.update(zip(new_texts, outcomes, strict=True))
        outputs = np.full((len(texts), self._output_size), np.nan)
        for index, text in enumerate(texts):
            if not isinstance(output := self._outputs[text], Failure):
                outputs[index] = output
        return outputs

    def _call_model(self, texts: Sequence[str]) -> list[Floats]:
        if self.model.metadata.has_decisions:
            return list(np.hstack(self.model.predict_with_decisions(texts)))
        return list(self.model.predict(texts))

    def score_variants(self, requests: Sequence[Variants]) -> list[Floats]:
        outcomes = isolate_failures(self.model.predict_variants, requests)
        return [
            np.full((len(request.masks), self._label_count), np.nan)
            if isinstance(scores, Failure)
            else scores
            for request, scores in zip(requests, outcomes, strict=True)
        ]
