"""The wrapper that loads a model lazily and validates every score."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, cast

import attrs
import numpy as np
from numpy.typing import ArrayLike

from topiclens.errors import ComponentError, TopiclensError, blame, listing
from topiclens.interfaces.protocols import (
    DecidingPredictor,
    FastPredictor,
    Model,
    Predictor,
    PredictorAttributes,
)
from topiclens.interfaces.values import Activation, Fingerprint, Floats, Masks, Problem, Variants
from topiclens.models.answers import ResponseCache
from topiclens.models.failures import MAX_SCORING_FAILURE_RATE, Failure, isolate_failures
from topiclens.models.watchdog import Watchdog
from topiclens.store.database import KeyValueCache

_BATCH_SIZE = 8192


@attrs.frozen
class ModelMetadata:
    """The properties of a model that a run needs besides its scores."""

    labels: Sequence[str]
    activation: Activation
    mask_token: str
    fingerprint: Fingerprint
    problem: Problem | None = None
    truncates_left: bool = False
    has_decisions: bool = False


class LoadedModel:
    """A model for attribution methods, with a `name`, `labels`, `activation` and `mask_token`.

    `evaluations` counts the texts scored: add any that are passed directly to `predictor`. Given
    its metadata as `facts`, or a `memo` that caches it, the model is loaded on first use of
    `predictor`. If it has no label names, its columns are counted on the texts in `probes`. With a
    finite `time_limit`, in seconds, a call that hangs raises `TopiclensError`.
    """

    def __init__(
        self,
        name: str,
        model_config: Model,
        device: str = "auto",
        *,
        probes: Sequence[str] = ("text",),
        facts: ModelMetadata | None = None,
        memo: KeyValueCache | None = None,
        time_limit: float = math.inf,
    ) -> None:
        self.name, self.model_config, self.device = name, model_config, device
        self.evaluations = 0
        self.watchdog = Watchdog(name, time_limit)
        self._predictor: Predictor | None = None
        self._cache = memo
        self.response_cache: ResponseCache | None = None
        if cached := memo and memo.get_values(["metadata"]).get("metadata"):
            facts = ModelMetadata(**cached | {"fingerprint": Fingerprint(**cached["fingerprint"])})
        if facts is None:
            with self.wrap_errors():
                self._predictor = model_config.load(device)
                facts = self._read_metadata(self._predictor, probes)
            self._cache = memo if facts.fingerprint.conclusive else None
            if self._cache:
                self._cache.put_values({"metadata": attrs.asdict(facts)})
        self.metadata = facts
        self.labels, self.activation = tuple(facts.labels), facts.activation
        self.mask_token, self.fingerprint = facts.mask_token, facts.fingerprint

    @property
    def predictor(self) -> Predictor:
        """The loaded predictor."""
        return self.load()

    @property
    def is_slow(self) -> bool:
        """The predictor's `is_slow`: see `PredictorAttributes`."""
        return bool(_get_attribute(self.predictor, "is_slow"))

    def load(self) -> Predictor:
        if self._predictor is None:
            with self.wrap_errors():
                predictor = self.model_config.load(self.device)
                if predictor.fingerprint.digest != self.fingerprint.digest:
                    if self._cache:
                        self._cache.invalidate_cache()
                    raise TopiclensError(
                        f"The model {self.name!r} is not the one that the run began with: its "
                        "files, libraries or precision differ. Run again, with the same ones on "
                        "every worker of a cluster."
                    )
            self._predictor = predictor
        return self._predictor

    def _read_metadata(self, predictor: Predictor, probes: Sequence[str]) -> ModelMetadata:
        def count_columns(texts: Sequence[str]) -> list[int]:
            with self.wrap_errors():
                shape = np.shape(self._call_model(predictor.predict, texts))
            return [shape[1] if len(shape) > 1 else 1] * len(texts)

        names: Sequence[object] | None = predictor.labels
        if names is None:
            counts = isolate_failures(count_columns, probes)
            count = next((result for result in counts if isinstance(result, int)), counts[0])
            if isinstance(count, Failure):
                raise TopiclensError(count.reason)
            names = predictor.labels or range(count)  # a call may have set `labels`
        labels = tuple(map(str, names))
        if not labels or len(set(labels)) < len(labels):
            raise TopiclensError(
                f"The model {self.name!r} needs distinct labels, not {listing(labels)}. "
                f"Name them: --set {self.name}.labels=A,B."
            )
        return ModelMetadata(
            labels=labels,
            activation=predictor.activation,
            mask_token=_get_attribute(predictor, "mask_token") or "...",
            fingerprint=predictor.fingerprint,
            problem=_get_attribute(predictor, "problem"),
            truncates_left=_get_attribute(predictor, "truncation_side") == "left",
            has_decisions=isinstance(predictor, DecidingPredictor),
        )

    def remember(self, questions: Sequence[str], answer: Callable[[int], Any]) -> list[Any]:
        """Return, for each key in `questions`, this model's cached JSON value or `answer(i)`."""
        cached = self._cache.get_values(questions) if self._cache else {}
        computed = {key: answer(i) for i, key in enumerate(questions) if key not in cached}
        if self._cache and computed:
            self._cache.put_values(computed)
        return [cached[key] if key in cached else computed[key] for key in questions]

    def fits(self, text: str) -> bool:
        """Return whether the model reads `text` without truncation."""
        with self.wrap_errors():
            return self.predictor.fits(text)

    def predict(self, texts: Sequence[str]) -> Floats:
        """Score `texts` at full precision, as texts by labels. A repeated text is scored once."""
        rows: dict[str, int] = {}
        indices = [rows.setdefault(text, len(rows)) for text in texts]
        if self.response_cache and rows:
            return self.response_cache.get_scores(list(rows), self.predict_uncached)[indices]
        return self.predict_uncached(list(rows))[indices]

    def predict_uncached(self, texts: list[str]) -> Floats:
        scores = np.empty((len(texts), len(self.labels)))
        for start in range(0, len(texts), _BATCH_SIZE):
            batch = texts[start : start + _BATCH_SIZE]
            with self.wrap_errors():
                raw_scores = self._call_model(self.predictor.predict, batch)
                scores[start : start + _BATCH_SIZE] = self._validate_scores(raw_scores, len(batch))
        return scores

    def predict_with_decisions(self, texts: Sequence[str]) -> tuple[Floats, Masks]:
        """Return a `DecidingPredictor`'s scores and decisions, each `texts` by labels."""
        predictor = cast(DecidingPredictor, self.predictor)
        with self.wrap_errors():
            raw_scores, raw_decisions = self._call_model(predictor.predict_with_decisions, texts)
            scores = self._validate_scores(raw_scores, len(texts))
            decisions = np.asarray(raw_decisions)
        if decisions.shape != scores.shape or not np.isin(decisions, (0, 1)).all():
            raise TopiclensError(
                f"The model {self.name!r} returned decisions of shape {decisions.shape} and type "
                f"{decisions.dtype}. Return booleans of shape {scores.shape}, like its scores."
            )
        return scores, decisions.astype(bool)

    def _call_model[T](self, method: Callable[[list[str]], T], texts: Sequence[str]) -> T:
        return self.watchdog.call(partial(method, list(texts)), len(texts) + sum(map(len, texts)))

    def predict_each(self, texts: Sequence[str]) -> Floats:
        """Score `texts` as `predict` does, but with NaN for those on which the model fails."""
        outcomes = isolate_failures(
            lambda batch: list(self.predict(batch)), texts, MAX_SCORING_FAILURE_RATE
        )
        nan_row = np.full(len(self.labels), np.nan)
        rows = [nan_row if isinstance(outcome, Failure) else outcome for outcome in outcomes]
        return np.reshape(rows, (len(texts), len(self.labels)))

    def predict_variants(self, requests: Sequence[Variants]) -> list[Floats]:
        """Score the masks of each of `requests`, through the model's fast path if it has one."""
        ends = np.cumsum([len(request.masks) for request in requests], dtype=int)
        if not ends.any():
            return [np.empty((0, len(self.labels))) for _ in requests]
        predictor = self.predictor
        if isinstance(predictor, FastPredictor):
            with self.wrap_errors():
                size = sum(len(request.masks) * len(request.text.string) for request in requests)
                predict = partial(predictor.predict_variants, requests)
                raw_scores = self.watchdog.call(predict, size // 2)
                scores = self._validate_scores(raw_scores, int(ends[-1]))
        else:
            scores = self.predict([string for request in requests for string in request.strings()])
        return np.split(scores, ends[:-1])

    def wrap_errors(self) -> AbstractContextManager[None]:
        return blame(f"The model {self.name!r}")

    def _validate_scores(self, raw_scores: ArrayLike, text_count: int) -> Floats:
        scores = np.asarray(raw_scores, dtype=np.float64)
        expected = (text_count, len(self.labels))
        if scores.shape != expected and (scores.shape, expected[1]) != ((text_count,), 1):
            raise TopiclensError(
                f"The model {self.name!r} returned shape {scores.shape} for {text_count} texts, "
                f"not {expected}. Return one row for each text and one column for each label."
            )
        scores = scores.reshape(expected)
        if not np.isfinite(scores).all():
            raise ComponentError(
                f"The model {self.name!r} returned NaN or infinity. Make it return finite scores "
                "for any text, the empty one too."
            )
        self.evaluations += text_count
        return scores


def _get_attribute(predictor: Predictor, name: str) -> Any:
    """Return the optional attribute `name` of `predictor`, or its `PredictorAttributes` default."""
    return getattr(predictor, name, getattr(PredictorAttributes, name))
