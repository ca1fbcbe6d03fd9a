"""The scores that are stored with an explanation, to detect that its model has changed."""

from collections.abc import Sequence

import numpy as np

from topiclens.interfaces.segmentation import Text
from topiclens.interfaces.values import Floats
from topiclens.models.loaded_model import LoadedModel
from topiclens.models.scoring import CachedScorer

# Relative. Above float32 rounding between batch shapes, below any change that affects a report.
_TOLERANCE = 1e-5


def compute_verification_scores(scorer: CachedScorer, texts: Sequence[Text]) -> list[Floats]:
    """Return, for each of `texts`, the scores of the empty text, of itself and of its halves.

    The halves are skipped for a model that has a declared version or is metered.
    """
    model = scorer.model
    strings = [texts[0].head(0).string, *(text.string for text in texts)]
    base, *full_scores = scorer.score_truncated_texts(strings)
    uses_halves = not (model.fingerprint.declared or model.response_cache)
    halves = [_split_halves(text) if uses_halves else [] for text in texts]
    half_scores = model.predict_each([half for variants in halves for half in variants])
    by_text = np.split(half_scores, np.cumsum(list(map(len, halves)))[:-1])
    return [np.vstack([base, *pair]) for pair in zip(full_scores, by_text, strict=True)]


def _split_halves(text: Text) -> list[str]:
    """Return halves of `text` that separate every pair of its words.

    They expose a change that cancels out in the full text, or that saturation hides.
    """
    bits = np.arange((len(text) - 1).bit_length())[:, None]
    word_masks = (np.arange(len(text)) >> bits) % 2 == 0
    return text.variants(np.concatenate([word_masks, ~word_masks]))


def are_scores_unchanged(model: LoadedModel, stored: Floats, current: Floats) -> bool:
    """Return whether the `stored` verification scores equal the `current` ones of `model`."""
    if stored.shape != current.shape:
        return False
    rounding = _TOLERANCE * abs(np.nan_to_num(stored)).max(axis=0)
    tolerance = model.response_cache.tolerance if model.response_cache else rounding
    return np.allclose(current, stored, rtol=0, atol=tolerance, equal_nan=True)
