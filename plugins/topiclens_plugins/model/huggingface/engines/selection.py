"""Selection of the fastest engine that agrees with the reference engine, and of its precision."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np
import torch

from topiclens import Floats, Text, TopiclensError, Variants, segment
from topiclens_plugins.model.huggingface.engines.architectures import read_network
from topiclens_plugins.model.huggingface.engines.base import Engine, PackedEngine, ReferenceEngine
from topiclens_plugins.model.huggingface.engines.batches import Ids
from topiclens_plugins.model.huggingface.engines.flat import FlatNetwork, build_packed_copy
from topiclens_plugins.model.huggingface.engines.length_limit import LengthLimit
from topiclens_plugins.model.huggingface.engines.packed import PackedNetwork

Tokenize = Callable[[list[str]], list[Ids]]
EngineFactory = Callable[[str], Engine]
_PROBE_TEXTS = (
    "The food was not bad, but we waited an hour and I won't go back.",
    "Wow! Shares rose 3% after this lovely, frightening film won.",
)
# Longer than ModernBERT's window and than DeBERTa's range of exact positions.
_LONG_PROBE_TEXT = " ".join(_PROBE_TEXTS * 5)
# The maximum relative error of single differences, by default and where the estimator's error is
# 10% or more. Owen values are means of such differences, with about two thirds of that error.
_MAX_DRIFT, _MAX_ROUGH_DRIFT = 0.015, 0.04
_MAX_SHORT_WORDS = 32  # longer texts have smaller word effects, so larger relative error
_MIN_WINDOW_TOKENS = 8
_UNSUPPORTED_ERRORS = AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError


@attrs.frozen
class Engines:
    """`exact` runs in float32. `fast` is for variants, and `rough` for those with `rough` set."""

    exact: Engine
    fast: Engine
    rough: Engine
    is_mixed: bool = False

    @property
    def settings(self) -> tuple[str, str, bool]:
        """The settings that affect the scores."""
        return self.fast.precision, self.rough.precision, self.is_mixed

    @property
    def pins(self) -> dict[str, str]:
        return {"precision": "auto" if self.is_mixed else self.fast.precision}

    def get_notes(self) -> Iterator[str]:
        if not isinstance(self.exact, PackedEngine):
            yield "cannot use the fastest path, so explaining it takes longer."

    def score_variants(
        self, requests: Sequence[Variants], compute_scores: Callable[[Engine, list[str]], Floats]
    ) -> Floats:
        """Return the scores of the variants in `requests`, each from the engine for its request."""
        texts = np.array([text for request in requests for text in request.strings()], object)
        engines = np.array([self._select_engine(request) for request in requests], object)
        engines = engines.repeat([len(request.masks) for request in requests])
        row_groups = [np.flatnonzero(engines == engine) for engine in dict.fromkeys(engines)]
        scores = np.concatenate(
            [compute_scores(engines[rows[0]], texts[rows].tolist()) for rows in row_groups]
        )
        scores = scores[np.argsort(np.concatenate(row_groups))]
        # float16 overflows above 65,504, which may happen on a text unlike the probes.
        if (overflowed := ~np.isfinite(scores).all(axis=1) & (engines != self.exact)).any():
            scores[overflowed] = compute_scores(self.exact, texts[overflowed].tolist())
        return scores

    def _select_engine(self, request: Variants) -> Engine:
        if not self.is_mixed or len(request.text) <= _MAX_SHORT_WORDS:
            return self.fast
        return self.rough if request.rough else self.exact


def select_engines(
    reference: ReferenceEngine,
    precision: str,
    is_unmodified: bool,
    tokenize: Tokenize,
    activate: Callable[[torch.Tensor], torch.Tensor],
    max_length: int,
) -> Engines:
    exact, build = (
        _find_fastest_exact_engine(reference, tokenize, max_length)
        if is_unmodified
        else (reference, None)
    )
    reduced_precision = (
        _select_reduced_precision(reference.device) if precision == "auto" else precision
    )
    if reduced_precision == "float32" or (precision == "auto" and build is None):
        return Engines(exact, exact, exact)
    if build is None:
        raise TopiclensError(f"This model has no {precision} path. Use precision=float32.")
    try:
        fast = build(reduced_precision)
        if isinstance(fast, PackedEngine) and isinstance(exact, PackedEngine):
            fast.length_limit = exact.length_limit
        drift = _measure_drift(exact, fast, tokenize, activate)
    except _UNSUPPORTED_ERRORS as error:
        if precision == "auto":
            return Engines(exact, exact, exact)
        raise TopiclensError(
            f"This model has no {precision} path. Use precision=float32."
        ) from error
    if precision != "auto":
        return Engines(exact, fast, fast)
    if not drift < _MAX_ROUGH_DRIFT:
        return Engines(exact, exact, exact)
    return Engines(exact, fast if drift < _MAX_DRIFT else exact, fast, is_mixed=True)


def _find_fastest_exact_engine(
    reference: ReferenceEngine, tokenize: Tokenize, max_length: int
) -> tuple[Engine, EngineFactory | None]:
    """Return the fastest engine that reproduces the logits of `reference`, and its factory."""
    if reference.is_quantised:
        return reference, None
    probes = tokenize(["", "good", "good food", *_PROBE_TEXTS, _LONG_PROBE_TEXT])
    probes += tokenize([Text.pair(*_PROBE_TEXTS).string])
    expected = reference.compute_logits(probes)
    for build in _list_engine_factories(reference):
        try:
            engine = build("float32")
            if isinstance(engine, PackedEngine) and not _set_length_limit(
                engine, reference, max(probes, key=len), max_length
            ):
                continue
            error = (engine.compute_logits(probes) - expected).abs().max()
        except _UNSUPPORTED_ERRORS:
            continue
        if error <= 2e-5 * expected.abs().max() + 1e-7:
            return engine, build
    return reference, None


def _set_length_limit(
    engine: PackedEngine, reference: ReferenceEngine, probe: Ids, max_length: int
) -> bool:
    """Set the length limit of `engine`, and return whether that limit is high enough to use it.

    Only a causal model may have a window that is shorter than `probe`.
    """
    limit = LengthLimit(engine.compute_single_batch, reference.compute_logits, probe, max_length)
    engine.length_limit = limit
    return limit.verify_length(len(probe)) >= (
        _MIN_WINDOW_TOKENS if engine.is_causal else len(probe)
    )


def _list_engine_factories(reference: ReferenceEngine) -> Iterator[EngineFactory]:
    """Yield the factories of the optimized engines for `reference`, fastest first."""
    try:
        module = _merge_adapter(reference.module)
    except _UNSUPPORTED_ERRORS:
        return

    def build_packed_engine(precision: str) -> Engine:
        if (network := read_network(module)) is None:
            raise ValueError("its architecture is not supported")
        return PackedEngine(PackedNetwork(network, getattr(torch, precision)), reference, precision)

    def build_flat_engine(precision: str) -> Engine:
        return PackedEngine(FlatNetwork(module, getattr(torch, precision)), reference, precision)

    def build_packed_copy_engine(precision: str) -> Engine:
        engine = copy.copy(reference)
        engine.module, engine.precision = (
            build_packed_copy(module, getattr(torch, precision)),
            precision,
        )
        return engine

    yield from (build_packed_engine, build_flat_engine, build_packed_copy_engine)


def _merge_adapter(module: Any) -> Any:
    """Return `module` or, for a PEFT model, a copy with the adapter merged into the weights."""
    return copy.deepcopy(module).merge_and_unload() if hasattr(module, "peft_config") else module


def _select_reduced_precision(device: torch.device) -> str:
    if device.type == "cuda":
        return "float16"  # as fast there as bfloat16, with three more bits
    is_native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return "bfloat16" if is_native else "float32"


def _measure_drift(
    exact: Engine,
    fast: Engine,
    tokenize: Tokenize,
    activate: Callable[[torch.Tensor], torch.Tensor],
) -> float:
    """Return the relative L1 error of word values from `fast`, against those from `exact`.

    The values are marginal contributions, with words added from either end of each probe text.
    """
    total_error = total_magnitude = 0.0
    for text in map(segment, _PROBE_TEXTS):
        prefix_masks = np.tri(len(text) + 1, len(text), -1, dtype=bool)
        sequences = tokenize(text.variants(prefix_masks) + text.variants(~prefix_masks))
        scores = [activate(engine.compute_logits(sequences)).chunk(2) for engine in (exact, fast)]
        expected, actual = (
            prefixes.diff(dim=0) - suffixes.diff(dim=0) for prefixes, suffixes in scores
        )
        total_error += float((actual - expected).abs().sum())
        total_magnitude += float(expected.abs().sum())
    return total_error / total_magnitude if total_magnitude else float("inf")
