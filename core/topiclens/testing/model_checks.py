"""Checks for models."""

import pickle

import cloudpickle
import numpy as np

from topiclens.interfaces.protocols import FastPredictor
from topiclens.interfaces.values import Variants
from topiclens.models.loaded_model import LoadedModel
from topiclens.testing.material import AWKWARD, TEXTS, build_items
from topiclens.testing.subject import Subject, register_check, require, require_close

_BATCH = TEXTS[:6]


def _load_model(subject: Subject) -> LoadedModel:
    return LoadedModel(subject.configured.name, subject.component, "cpu")


@register_check("model", "shapes")
def check_shapes(subject: Subject) -> None:
    """Check `subject`: there is a finite score for each text and label, for one text or several."""
    model = _load_model(subject)
    model.predict(_BATCH)
    model.predict(_BATCH[:1])


@register_check("model", "awkward_text")
def check_edge_case_texts(subject: Subject) -> None:
    """Check `subject`: the model scores the empty text, emoji, other scripts and markup."""
    model = _load_model(subject)
    model.predict([text for text in ("", *AWKWARD) if model.fits(text)])


@register_check("model", "order")
def check_batch_independence(subject: Subject) -> None:
    """Check `subject`: a text's scores do not depend on the other texts in its batch."""
    model = _load_model(subject)
    unbatched = np.concatenate([model.predict([text]) for text in _BATCH])
    require_close(unbatched, model.predict(_BATCH), "scores depend on the batch", tolerance=1e-3)


@register_check("model", "repeatable")
def check_determinism(subject: Subject) -> None:
    """Check `subject`: two loads give the same fingerprint and scores."""
    first, second = _load_model(subject), _load_model(subject)
    require(first.fingerprint.digest == second.fingerprint.digest, "the fingerprint changes")
    require_close(first.predict(_BATCH), second.predict(_BATCH), "the scores change")


@register_check("model", "inputs_unchanged")
def check_inputs_unchanged(subject: Subject) -> None:
    """Check `subject`: `predict` does not modify its list of texts."""
    texts = list(_BATCH)
    _load_model(subject).predictor.predict(texts)
    require(texts == list(_BATCH), "predict changed its list of texts")


@register_check("model", "picklable")
def check_pickling(subject: Subject) -> None:
    """Check `subject`: the model's configuration can be pickled for another process."""
    pickle.loads(cloudpickle.dumps(subject.component))


@register_check("model", "fast_path")
def check_fast_path(subject: Subject) -> None:
    """Check `subject`: `predict_variants`, if defined, agrees with `predict`."""
    model = _load_model(subject)
    if isinstance(model.predictor, FastPredictor):
        rng = np.random.default_rng(0)
        requests = [
            Variants(item.text, rng.random((4, len(item.text))) < 0.6, filler)
            for item in build_items()
            for filler in (None, model.mask_token)
        ]
        expected = model.predict([text for request in requests for text in request.strings()])
        actual = np.concatenate(model.predict_variants(requests))
        require_close(expected, actual, "predict_variants disagrees with predict", tolerance=2e-2)


@register_check("model", "decisions")
def check_decisions(subject: Subject) -> None:
    """Check `subject`: `predict_with_decisions`, if defined, decides each score of `predict`."""
    model = _load_model(subject)
    if model.metadata.has_decisions:
        scores, _ = model.predict_with_decisions(_BATCH)
        require_close(model.predict(_BATCH), scores, "predict_with_decisions changes the scores")
