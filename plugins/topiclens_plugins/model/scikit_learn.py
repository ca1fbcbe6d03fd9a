"""A fitted scikit-learn pipeline as a model."""

import copy
import os
import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import attrs
import cloudpickle
import joblib
import xxhash
from sklearn.base import ClusterMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from topiclens import Activation, Fingerprint, TopiclensError, digest
from topiclens.toolkit import existing_file, importing_from
from topiclens_plugins.model.common.estimator import EstimatorReader
from topiclens_plugins.model.common.options import ModelOptions, wrap_with_import_path
from topiclens_plugins.model.function import FunctionPredictor, build_predictor

TextFunction = Callable[[list[str]], Any]


@attrs.frozen(kw_only=True)
class ScikitLearn(ModelOptions):
    """A fitted estimator that takes raw texts, such as a vectoriser and a classifier in a pipeline.

    Scores come from `predict_proba`, else `decision_function`, else `predict`. The predicted labels
    always come from `predict`.
    """

    source: Any = attrs.field(
        metadata={
            "help": "a live estimator, or a joblib or pickle file (loading one runs its code)"
        }
    )

    def load(self, device: str) -> FunctionPredictor:
        return self.load_with_embedder(None, "")

    def load_with_embedder(
        self, embed: TextFunction | None, embedder_digest: str, class_names: Sequence[str] = ()
    ) -> FunctionPredictor:
        """Load the estimator as a head on the vectors of `embed`, or on raw texts if that is None.

        `embedder_digest` identifies `embed`. `class_names` name the classes if those are integers,
        or the outputs if the estimator is multi-label.
        """
        is_file = isinstance(self.source, str)
        estimator = _load_pickle(self.source) if is_file else self.source
        check_is_fitted(estimator)
        estimator = _ensure_per_class_scores(estimator)
        method, activation = self._select_method(estimator)
        reader = EstimatorReader(estimator, method, embed)
        score: TextFunction = reader.score_texts
        score_and_decide = reader.score_and_decide if reader.has_decisions else None
        if is_file:
            score = wrap_with_import_path(score, self.source)
            score_and_decide = score_and_decide and wrap_with_import_path(
                score_and_decide, self.source
            )
        return build_predictor(
            score,
            score_and_decide,
            self,
            labels=reader.get_labels(class_names),
            activation=activation,
            problem=reader.problem,
            # Not conclusive: a pickle names a custom step's code without containing it.
            fingerprint=Fingerprint(digest(_digest_arrays(estimator), method, embedder_digest)),
            batch_size=8192,
        )

    def _select_method(self, estimator: Any) -> tuple[str, Activation]:
        if self.activation == "auto":
            if hasattr(estimator, "predict_proba"):
                return "predict_proba", "none"
            has_margin = hasattr(estimator, "decision_function")
            return ("decision_function", "logit") if has_margin else ("predict", "none")
        if not hasattr(estimator, "decision_function"):
            raise TopiclensError(
                f"activation={self.activation} needs a decision function, which this estimator "
                "lacks. Leave the option out."
            )
        return "decision_function", self.activation


def _load_pickle(source: str) -> Any:
    path = existing_file(source).resolve()
    try:
        with importing_from(path.parent):
            return joblib.load(path)
    except ModuleNotFoundError as error:
        raise TopiclensError(
            f"{source} uses the module {error.name!r}. Install it, or put its file beside {source}."
        ) from error
    except AttributeError as error:
        if "__main__" not in str(error):
            raise
        raise TopiclensError(
            f"{source} uses a function or class of the script that saved it ({error}). Move that "
            f"into a module beside {source}, import it in the script, and save the model again."
        ) from error


def _get_final_step(estimator: Any) -> Any:
    if isinstance(estimator, Pipeline):
        return _get_final_step(estimator[-1])
    if isinstance(estimator, FrozenEstimator):
        return _get_final_step(estimator.estimator)
    wrapped_estimator = getattr(
        estimator, "best_estimator_", getattr(estimator, "final_estimator_", None)
    )
    return estimator if wrapped_estimator is None else _get_final_step(wrapped_estimator)


def _ensure_per_class_scores(estimator: Any) -> Any:
    """Return `estimator`, or a copy of it that returns one score per class."""
    final_step = _get_final_step(estimator)
    if isinstance(final_step, ClusterMixin) and not hasattr(final_step, "predict_proba"):
        raise TopiclensError(f"A {type(final_step).__name__} returns cluster ids, not scores.")
    if getattr(final_step, "decision_function_shape", None) == "ovo":
        # The same fitted model, with a margin per class instead of per pair of classes.
        estimator = copy.deepcopy(estimator)
        _get_final_step(estimator).decision_function_shape = "ovr"
    return estimator


def _digest_arrays(estimator: Any) -> str:
    """Return a digest of the arrays of `estimator`. Its other pickled data has memory addresses."""
    hasher = xxhash.xxh3_128(type(_get_final_step(estimator)).__qualname__.encode())
    with open(os.devnull, "wb") as null_file, suppress(pickle.PicklingError, TypeError):
        cloudpickle.dump(estimator, null_file, 5, lambda buffer: hasher.update(buffer.raw()))
    return hasher.hexdigest()
