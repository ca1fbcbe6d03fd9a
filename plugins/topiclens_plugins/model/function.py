"""A Python function as a model."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from topiclens import (
    Activation,
    Fingerprint,
    Floats,
    Masks,
    PredictorAttributes,
    Problem,
    Text,
    TopiclensError,
    digest,
    segment,
)
from topiclens.toolkit import at_least
from topiclens_plugins.model.common.activation import apply_activation, resolve_activation
from topiclens_plugins.model.common.options import (
    ModelOptions,
    digest_function,
    load_function,
    load_preprocess,
)
from topiclens_plugins.model.common.records import is_record_list, tabulate_records
from topiclens_plugins.model.common.service import Service, ServiceOptions, map_calls

ScoreAndDecide = Callable[[list[Any]], tuple[Any, Any]]


@attrs.frozen(kw_only=True)
class Function(ServiceOptions, ModelOptions):
    """A function from a list of texts to an array of shape (texts, labels), or to records.

    Pairs are passed as tuples. The function's `labels` and `version` attributes are the defaults of
    those options.
    """

    source: Any = attrs.field(metadata={"help": "file.py:function, or a live function"})
    batch_size: int = attrs.field(
        default=256,
        validator=at_least(1),
        metadata={"help": "the maximum number of texts in one call", "affects_scores": False},
    )

    def load(self, device: str) -> FunctionPredictor:
        function = load_function(self.source)
        version = self.version or getattr(function, "version", None)
        is_declared = isinstance(version, str | int | float)
        service = Service(function, self)
        return FunctionPredictor(
            service,
            self,
            labels=getattr(function, "labels", None),
            activation=resolve_activation(self.activation, "none"),
            problem=None,
            fingerprint=Fingerprint(
                digest(digest_function(self.source, function), version if is_declared else None),
                declared=is_declared,
            ),
            batch_size=self.batch_size,
            concurrency=self.concurrency,
        )


class FunctionPredictor(PredictorAttributes):
    static_notes: Sequence[str] = ()

    def __init__(
        self,
        function: Callable[[list[Any]], Any],
        options: ModelOptions,
        *,
        labels: Sequence[str] | None,
        activation: Activation,
        problem: Problem | None,
        fingerprint: Fingerprint,
        batch_size: int,
        concurrency: int = 1,
    ) -> None:
        self.labels: Sequence[str] | None = options.labels or labels
        self.activation = activation
        self.problem = problem if options.problem == "auto" else options.problem
        self._function, self._batch_size, self._concurrency = function, batch_size, concurrency
        self._max_length = options.max_length
        self._preprocess = load_preprocess(options)
        self._empty_substitutes: dict[str, str] = {}
        self.tokenizer, tokenizer_digest = None, ""
        if options.tokenizer is not None:
            from topiclens_plugins.common.checkpoint import load_tokenizer
            from topiclens_plugins.model.common.identity import digest_tokenizer

            self.tokenizer = load_tokenizer(options.tokenizer)
            tokenizer_digest = digest_tokenizer(self.tokenizer)
            self._max_length = options.max_length or self.tokenizer.model_max_length
            self.truncation_side = self.tokenizer.truncation_side
            self.mask_token = self.tokenizer.mask_token
        preprocess_digest = digest_function(options.preprocess, self._preprocess)
        self.fingerprint = Fingerprint(
            digest(fingerprint.digest, preprocess_digest, tokenizer_digest),
            conclusive=fingerprint.conclusive and self._preprocess is None,
            declared=fingerprint.declared,
        )

    def predict(self, texts: list[str]) -> Floats:
        batch_scores = map_calls(self._score_batch, self._prepare_batches(texts), self._concurrency)
        return apply_activation(np.concatenate(batch_scores), self.activation)

    def _prepare_batches(self, texts: list[str]) -> list[list[str]]:
        if self._preprocess:
            texts = list(map(self._preprocess, texts))
        texts = [
            text if any(Text.split_fields(text)) else self._get_empty_substitute(text)
            for text in texts
        ]
        batch_size = self._batch_size
        return [texts[start : start + batch_size] for start in range(0, len(texts), batch_size)]

    def _get_empty_substitute(self, empty_text: str) -> str:
        """Return `empty_text` or, if the function rejects it, the first accepted substitute."""
        if empty_text not in self._empty_substitutes:
            self._empty_substitutes[empty_text] = next(
                filter(self._accepts_text, _generate_substitutes(empty_text)), empty_text
            )
        return self._empty_substitutes[empty_text]

    def _accepts_text(self, text: str) -> bool:
        try:
            return bool(np.isfinite(self._score_batch([text])).all())
        except TopiclensError:
            raise
        except Exception:
            return False

    def notes(self, texts: list[str]) -> Iterator[str]:
        yield from self.static_notes
        for empty_text, substitute in self._empty_substitutes.items():
            if substitute != empty_text:
                filler = Text.split_fields(substitute)[0]
                yield f"rejects the empty text, so {filler!r} stands for a text with no words."

    def _score_batch(self, batch: list[str]) -> Floats:
        output = self._function(_split_pairs(batch))
        if is_record_list(output):
            self.labels, output = tabulate_records(output, self.labels)
        try:
            # Copy, because a function may reuse its output buffer.
            scores = np.array(output, dtype=np.float64, ndmin=1)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"it returned what is no table of numbers ({error}). Return one row for each text "
                "and one number for each label, always in the same order, and name the labels "
                "with --set model.labels=A,B."
            ) from error
        if len(scores) != len(batch):
            raise ValueError(
                f"it returned shape {scores.shape} for {len(batch)} texts. Return one row for each "
                "text and one column for each label."
            )
        return scores

    def fits(self, text: str) -> bool:
        if self._max_length is None:
            return True
        text = self._preprocess(text) if self._preprocess else text
        if not self.tokenizer:
            return len(segment(text)) <= self._max_length
        token_ids = self.tokenizer(*Text.split_fields(text), verbose=False)["input_ids"]
        return len(token_ids) <= self._max_length


class DecidingFunctionPredictor(FunctionPredictor):
    """A predictor whose `score_and_decide` returns the scores and the model's decisions."""

    score_and_decide: ScoreAndDecide

    def predict_with_decisions(self, texts: list[str]) -> tuple[Floats, Masks]:
        outputs = [
            self.score_and_decide(_split_pairs(batch)) for batch in self._prepare_batches(texts)
        ]
        scores, decisions = map(np.concatenate, zip(*outputs, strict=True))
        return apply_activation(scores.astype(np.float64), self.activation), decisions


def build_predictor(
    function: Callable[[list[Any]], Any],
    score_and_decide: ScoreAndDecide | None,
    options: ModelOptions,
    **arguments: Any,
) -> FunctionPredictor:
    """Return a predictor for `function`, with decisions unless `options` override the problem."""
    if score_and_decide is None or options.problem not in ("auto", arguments["problem"]):
        return FunctionPredictor(function, options, **arguments)
    predictor = DecidingFunctionPredictor(function, options, **arguments)
    predictor.score_and_decide = score_and_decide
    return predictor


def _split_pairs(texts: list[str]) -> list[str | tuple[str, ...]]:
    return [tuple(fields) if fields[1:] else fields[0] for fields in map(Text.split_fields, texts)]


def _generate_substitutes(empty_text: str) -> Iterator[str]:
    """Yield `empty_text` (a text or a pair), then with a space or a period in each field."""
    for filler in ("", " ", "."):
        yield filler + empty_text + filler if empty_text else filler
