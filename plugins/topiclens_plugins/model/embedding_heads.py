"""Classifiers on sentence embeddings: SetFit, and an encoder with a scikit-learn head."""

from functools import partial
from pathlib import Path
from typing import Any

import attrs

from topiclens import Fingerprint, Predictor, TopiclensError
from topiclens.toolkit import options_of
from topiclens_plugins.model.common.options import ModelOptions, import_extra
from topiclens_plugins.model.function import FunctionPredictor

_BATCH_SIZE = 4096


def _build_head_options(options: ModelOptions, encoder: Any) -> dict[str, Any]:
    """Return the `ModelOptions` fields of `options`, with the defaults of `encoder`."""
    common_options = {name: options_of(options)[name] for name in attrs.fields_dict(ModelOptions)}
    return common_options | {
        "tokenizer": options.tokenizer or encoder.tokenizer,
        "max_length": options.max_length or encoder.max_seq_length,
    }


def _digest_encoder(encoder: Any) -> str:
    from topiclens_plugins.model.common.identity import digest_weights

    return digest_weights(encoder)


def _set_is_slow(encoder: Any, predictor: FunctionPredictor) -> Predictor:
    from topiclens_plugins.common.device import is_slow

    predictor.is_slow = is_slow(encoder)
    return predictor


def _resolve_device(device: str) -> str:
    from topiclens_plugins.common.device import resolve_device

    return str(resolve_device(device))


@attrs.frozen(kw_only=True)
class SentenceTransformers(ModelOptions):
    """A sentence-transformers encoder, and a scikit-learn head fitted on its embeddings."""

    source: Any = attrs.field(metadata={"help": "a hub id, a directory or a live encoder"})
    head: Any = attrs.field(
        default=None,
        metadata={"help": "a live estimator, or a joblib or pickle file (loading runs its code)"},
    )

    def load(self, device: str) -> Predictor:
        from topiclens_plugins.common.checkpoint import silence_transformers
        from topiclens_plugins.model.scikit_learn import ScikitLearn

        if self.head is None:
            raise TopiclensError(
                "An encoder gives no labels. Name its head: --set model.head=FILE."
            )
        encoder = self.source
        if isinstance(encoder, str):
            library = import_extra("sentence_transformers", "sentence-transformers")
            with silence_transformers():
                encoder = library.SentenceTransformer(encoder, device=_resolve_device(device))
        head = ScikitLearn(source=self.head, **_build_head_options(self, encoder))
        predictor = head.load_with_embedder(
            lambda texts: encoder.encode(texts, show_progress_bar=False), _digest_encoder(encoder)
        )
        return _set_is_slow(encoder, predictor)


@attrs.frozen(kw_only=True)
class SetFit(ModelOptions):
    """A SetFit model. Its head is a pickle: loading one runs its code."""

    source: Any = attrs.field(metadata={"help": "a directory, a hub id or a live model"})
    trust_remote_code: bool = attrs.field(
        default=False, metadata={"help": "let a model from the hub run its own code"}
    )

    def load(self, device: str) -> Predictor:
        model = self._load_pretrained(device) if isinstance(self.source, str) else self.source
        encoder, options = model.model_body, _build_head_options(self, model.model_body)
        if model.has_differentiable_head:
            predictor = FunctionPredictor(
                partial(model.predict_proba, as_numpy=True, show_progress_bar=False),
                ModelOptions(**options),
                labels=model.labels,
                activation="none",
                problem="multi-label" if model.model_head.multitarget else "single-label",
                fingerprint=Fingerprint(_digest_encoder(encoder)),
                batch_size=_BATCH_SIZE,
            )
        else:
            from topiclens_plugins.model.scikit_learn import ScikitLearn

            # SetFit does not save `multi_target_strategy`, so only the head shows the problem.
            head = ScikitLearn(source=model.model_head, **options)
            embed = partial(model.encode, show_progress_bar=False)
            predictor = head.load_with_embedder(embed, _digest_encoder(encoder), model.labels or ())
        return _set_is_slow(encoder, predictor)

    def _load_pretrained(self, device: str) -> Any:
        from topiclens_plugins.common.checkpoint import silence_transformers

        trust_remote_code = self.trust_remote_code
        if not (Path(self.source).is_dir() or trust_remote_code):
            raise TopiclensError(
                f"{self.source!r} is not a directory. A SetFit model from the hub runs the code in "
                "its head's pickle: if you trust it, add --set model.trust_remote_code=true."
            )
        if Path(self.source).is_dir() and not Path(self.source, "model_head.pkl").exists():
            raise TopiclensError(
                f"{self.source!r} has no model_head.pkl, so it has no trained head."
            )
        with silence_transformers():
            return import_extra("setfit", "setfit").SetFitModel.from_pretrained(
                self.source, device=_resolve_device(device), trust_remote_code=trust_remote_code
            )
