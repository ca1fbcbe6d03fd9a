"""Checks that detect a model that would return wrong values without an error."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from topiclens.common.digests import digest
from topiclens.components.resolution import ConfiguredComponent
from topiclens.errors import ComponentError, TopiclensError
from topiclens.interfaces.protocols import Attribution, ChecksModels, ChecksTexts, TorchPredictor
from topiclens.interfaces.segmentation import segment
from topiclens.interfaces.values import Floats
from topiclens.models.loaded_model import LoadedModel

_REPEATED_TEXT_COUNT = 7
# Relative tolerances, which exceed the half-precision rounding between batches.
_RANGE_TOLERANCE, _MAGNITUDE_TOLERANCE = 0.02, 1e-3


def probe_model(model: LoadedModel, texts: Sequence[str], allow_random: bool) -> Floats:
    """Check `model` on `texts`, and return its scores with NaN where it fails."""
    key = digest("probes", texts, allow_random)
    (scores,) = model.remember([key], lambda _: _run_probes(model, texts, allow_random).tolist())
    return np.array(scores)


def _run_probes(model: LoadedModel, texts: Sequence[str], allow_random: bool) -> Floats:
    scores = model.predict_each(texts)
    if not (accepted := list(compress(texts, np.isfinite(scores).all(axis=1)))):
        model.predict(texts)  # raises the model's error
    empty_text = segment(texts[0]).head(0).string
    batch = list(dict.fromkeys([*accepted[:_REPEATED_TEXT_COUNT], empty_text]))
    try:
        first = model.predict(batch)
    except ComponentError as error:
        raise TopiclensError(
            f"The model {model.name!r} rejects the empty text, which gives the base value. Make it "
            f"return scores for that too. {error}"
        ) from error
    repeats = [model.predict(batch), np.roll(model.predict(batch[1:] + batch[:1]), 1, axis=0)]
    errors = abs(first - repeats).max(axis=(1, 2))
    tolerance = _RANGE_TOLERANCE * np.ptp(first, 0).max() + _MAGNITUDE_TOLERANCE * abs(first).max()
    is_different = errors > tolerance
    for repeat in compress(repeats, is_different):
        if np.allclose(np.sort(first, 0), np.sort(repeat, 0), 1e-4):
            raise TopiclensError(
                f"The model {model.name!r} reorders its scores. Return them in input order."
            )
    if is_different.any() and not allow_random:
        cause = "is random" if is_different[0] else "depends on the order of its batch"
        raise TopiclensError(
            f"The model {model.name!r} {cause}: the scores of one text differ by up to "
            f"{errors.max():.2g}. Disable dropout or sampling, or accept it with --allow-random."
        )
    return scores


def collect_model_notes(model: LoadedModel, texts: Sequence[str]) -> list[str]:
    """Return the notes of a `ChecksTexts` `model` on `texts`, which it must be able to score."""

    def get_notes(_: int) -> list[str]:
        with model.wrap_errors():
            predictor = model.predictor
            return list(predictor.notes(list(texts))) if isinstance(predictor, ChecksTexts) else []

    (notes,) = model.remember([digest("notes", texts)], get_notes)
    return [f"{model.name} {note}" for note in notes]


def check_attribution_support(
    attribution: ConfiguredComponent[Attribution], model: LoadedModel
) -> None:
    """Raise if `attribution` cannot explain `model`."""
    needs_gradients = attribution.instance.traits.needs_gradients
    if needs_gradients and not isinstance(model.predictor, TorchPredictor):
        raise TopiclensError(
            f"The attribution {attribution.name!r} needs gradients, which the model {model.name!r} "
            "does not provide. Choose a method that only calls the model, such as partition."
        )
    if checker := attribution.as_protocol(ChecksModels):
        with attribution.wrap_errors():
            checker.check(model)


def write_ranking_notes(model: LoadedModel, scores: Floats) -> Iterator[str]:
    """Yield a warning if `scores` look sorted by rank, which mimics a label that always wins."""
    steps = np.diff(scores, axis=1)
    is_descending = (steps <= 0).all() and (steps < 0).any()
    if not model.metadata.problem and is_descending and scores[:, -1].any():
        yield (
            f"The scores of {model.name} fall from its first label to its last on every text. If "
            "it returns them best first, its columns are ranks and this report means nothing: "
            "return them in a fixed order of labels."
        )
