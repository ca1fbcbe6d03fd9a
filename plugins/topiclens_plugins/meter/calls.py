"""Counts the calls that a run will make to a model that is paid by the call."""

from collections.abc import Sequence

import attrs
import numpy as np

from topiclens import (
    Activation,
    Attribution,
    CostRequest,
    Fingerprint,
    Floats,
    Item,
    LoadedModel,
    TopiclensError,
)

_TRIAL_TEXT_COUNT = 16
_MIN_EDITS, _EDITS_PER_TEXT = 500, 0.5  # for a pair: approximately the detectors' budget


@attrs.frozen(kw_only=True)
class Calls:
    """States how many calls a run needs, and refuses one that needs more than `max_calls`."""

    def check_cost(self, request: CostRequest) -> str:
        name, scoring_calls = request.model.name, request.unscored_count
        attribution_calls = round(
            sum(_count_calls(request.model, method, items) for method, items in request.pending)
        )
        total = scoring_calls + attribution_calls
        edit_calls = max(_MIN_EDITS, round(_EDITS_PER_TEXT * request.text_count))
        message = (
            f"{name} needs about {total:,} calls: {scoring_calls:,} to score and "
            f"{attribution_calls:,} to attribute, and up to about {edit_calls:,} more to test "
            "findings."
        )
        if total > request.max_calls:
            raise TopiclensError(
                f"{message} That is over its cap of {request.max_calls:,}. Use --attribution none "
                f"or a lower --limit, or raise the cap with --set {name}.max_calls=N."
            )
        return message


def _count_calls(model: LoadedModel, method: Attribution, items: Sequence[Item]) -> float:
    """Extrapolate the calls of `method` on `items` from a trial with a free stub of `model`."""
    if not items or not method.traits.stored:
        return 0.0
    stub = _RandomModel(model.labels, model.activation, model.fingerprint, model.mask_token)
    loaded_stub, trial_items = LoadedModel(model.name, stub), items[:_TRIAL_TEXT_COUNT]
    list(method.attribute(loaded_stub, trial_items))
    return loaded_stub.evaluations * len(items) / len(trial_items)


@attrs.frozen
class _RandomModel:
    labels: Sequence[str]
    activation: Activation
    fingerprint: Fingerprint
    mask_token: str

    def load(self, device: str) -> _RandomModel:
        return self

    def fits(self, text: str) -> bool:
        return True

    def predict(self, texts: list[str]) -> Floats:
        return np.random.default_rng(0).random((len(texts), len(self.labels)))
