"""The index of the sample texts that have a stored explanation for one model."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import attrs
import numpy as np
import safetensors.numpy

from topiclens.common.digests import digest
from topiclens.components.resolution import ConfiguredComponent
from topiclens.interfaces.protocols import Attribution
from topiclens.interfaces.segmentation import SEGMENTATION_VERSION
from topiclens.interfaces.values import Explanation, Floats, Ints, Masks
from topiclens.models.failures import Failure
from topiclens.models.scoring import CachedScorer
from topiclens.stages.attributions import verification
from topiclens.stages.attributions.tasks import Task
from topiclens.stages.dataset.sample import Sample

_SECTION = "explanations/"
_DIAGNOSTIC, _VERIFICATION = "diagnostic.", "verification"
_BATCH_WORD_COUNT = 50_000


@attrs.frozen(eq=False)
class ExplanationArrays:
    """Explanations as arrays: `values` by explained label, `base` and `output` by model label."""

    values: Floats
    base: Floats
    output: Floats
    diagnostics: Mapping[str, Floats]


class ExplanationCache:
    """Texts are addressed by sample index, and a duplicate by that of its first occurrence."""

    def __init__(
        self, scorer: CachedScorer, attribution: ConfiguredComponent[Attribution], sample: Sample
    ) -> None:
        self.model, self._scorer = scorer.model, scorer
        self.attribution, self.sample = attribution, sample
        self._cache, self._keys = scorer.cache, sample.keys
        if not attribution.instance.traits.stored:
            temporary_store = self._cache.store.create_temporary()
            self._cache = attrs.evolve(self._cache, store=temporary_store, needs_verification=False)
            self._keys = sample.rows.astype(bytes)
        method_key = digest(SEGMENTATION_VERSION, attribution.digest)[:16]
        self._store, self._scope = self._cache.store, self._cache.get_scope(_SECTION + method_key)
        _, first_indices, key_ids = np.unique(self._keys, return_index=True, return_inverse=True)
        self._first_indices: Ints = first_indices[key_ids]
        self._is_processed = np.zeros(len(sample), bool)
        self.failures: dict[int, Failure] = {}
        self._excluded_count = 0

    def load_cached(self) -> None:
        """Mark the stored texts as explained. One failed verification deletes all of them."""
        for indices in self._split_batches(np.unique(self._first_indices)):
            index_by_key = dict(zip(self._get_keys(indices), indices.tolist(), strict=True))
            entries = self._store.get_entries(self._scope, index_by_key)
            stored_indices = [index_by_key[key] for key in entries]
            needs_verification = entries and self._cache.needs_verification
            if needs_verification and not self._verify_entries(stored_indices, entries.values()):
                self._cache.invalidate(_SECTION)
                self._is_processed[:] = False
                return
            self._is_processed[stored_indices] = True

    def _verify_entries(self, indices: Sequence[int], entries: Iterable[bytes]) -> bool:
        stored = [safetensors.numpy.load(entry)[_VERIFICATION] for entry in entries]
        texts = [self.sample.get_item(index).text for index in indices]
        current = verification.compute_verification_scores(self._scorer, texts)
        return verification.are_scores_unchanged(self.model, np.vstack(stored), np.vstack(current))

    @property
    def processed_mask(self) -> Masks:
        """A mask of the texts that are explained or have failed."""
        return self._is_processed[self._first_indices]

    @property
    def missing_mask(self) -> Masks:
        """A mask of the texts that remain to be attributed, without duplicates."""
        is_first: Masks = self._first_indices == np.arange(len(self.sample))
        return is_first & ~self._is_processed

    @property
    def failures_by_index(self) -> dict[int, Failure]:
        """The failure of each failed text, including duplicates."""
        indices = np.flatnonzero(np.isin(self._first_indices, list(self.failures))).tolist()
        return {index: self.failures[self._first_indices[index]] for index in indices}

    @property
    def new_failures(self) -> list[Failure]:
        """The failures that occurred during attribution."""
        return list(self.failures.values())[self._excluded_count :]

    def exclude_failures(self, failures: Mapping[int, Failure]) -> None:
        """Record known `failures`, by sample index. Call it before any text is attributed."""
        self.failures = {int(self._first_indices[i]): failure for i, failure in failures.items()}
        self._is_processed[list(self.failures)] = True
        self._excluded_count = len(self.failures)

    def create_task(self, indices: Ints) -> Task:
        return Task(self.model, self.attribution, list(map(self.sample.get_item, indices)))

    def save_outcomes(
        self, indices: Ints, task: Task, outcomes: Sequence[Explanation | Failure]
    ) -> None:
        entries, texts = {}, []
        for index, item, outcome in zip(indices.tolist(), task.items, outcomes, strict=True):
            if isinstance(outcome, Failure):
                self.failures[index] = outcome
            else:
                entries[self._keys[index].decode()] = _convert_to_arrays(outcome)
                texts.append(item.text)
        if self._cache.needs_verification and texts:
            verification_scores = verification.compute_verification_scores(self._scorer, texts)
            for arrays, scores in zip(entries.values(), verification_scores, strict=True):
                arrays[_VERIFICATION] = scores
        self._store.put_entries(
            self._scope, {key: _pack_arrays(entry) for key, entry in entries.items()}
        )
        self._is_processed[indices] = True

    def load_arrays(self, indices: Ints) -> ExplanationArrays:
        """Stream the explanations of the texts at `indices` from the store into flat arrays."""
        label_map = self._scorer.label_map
        values = np.empty((np.diff(self.sample.tokens.offsets)[indices].sum(), label_map.shape[1]))
        base, output = np.empty((2, len(indices), len(label_map)))
        diagnostics = defaultdict[str, Floats](lambda: np.full(len(indices), np.nan))
        text_index = position = 0
        for entries in map(self._load_entries, self._split_batches(indices)):
            batch_values = np.concatenate([entry["values"] for entry in entries]) @ label_map
            values[position : position + len(batch_values)] = batch_values
            position += len(batch_values)
            for entry in entries:
                base[text_index], output[text_index] = entry["base"], entry["output"]
                for name, array in entry.items():
                    if name.startswith(_DIAGNOSTIC):
                        diagnostics[name.removeprefix(_DIAGNOSTIC)][text_index] = array[0]
                text_index += 1
        return ExplanationArrays(values, base, output, dict(diagnostics))

    def _load_entries(self, indices: Ints) -> list[dict[str, Floats]]:
        keys = self._get_keys(indices)
        blobs = self._store.get_entries(self._scope, keys)
        entries = {key: safetensors.numpy.load(blob) for key, blob in blobs.items()}
        # The store may have been corrupted or cleared since the run started.
        if missing := {key: i for key, i in zip(keys, indices, strict=True) if key not in blobs}:
            task = self.create_task(np.array(list(missing.values())))
            entries |= zip(missing, map(_convert_to_arrays, task.explain(task.items)), strict=True)
        return [entries[key] for key in keys]

    def _get_keys(self, indices: Ints) -> list[str]:
        return list(map(bytes.decode, self._keys[indices].tolist()))

    def _split_batches(self, indices: Ints) -> list[Ints]:
        word_totals = np.cumsum(np.diff(self.sample.tokens.offsets)[indices] + 1)
        return np.split(indices, np.flatnonzero(np.diff(word_totals // _BATCH_WORD_COUNT)) + 1)


def _convert_to_arrays(explanation: Explanation) -> dict[str, Floats]:
    arrays = {"values": explanation.values, "base": explanation.base, "output": explanation.output}
    diagnostics = explanation.diagnostics.items()
    return arrays | {_DIAGNOSTIC + name: np.array([value], float) for name, value in diagnostics}


def _pack_arrays(arrays: Mapping[str, Floats]) -> bytes:
    return safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in arrays.items()})
