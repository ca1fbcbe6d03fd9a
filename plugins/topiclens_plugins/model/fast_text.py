"""A supervised fastText model."""

import re
from typing import Any

import attrs
import numpy as np

from topiclens import Fingerprint, Floats, Masks, Predictor, TopiclensError
from topiclens.toolkit import blame, digest_files, existing_file
from topiclens_plugins.model.common.options import ModelOptions, import_extra
from topiclens_plugins.model.function import build_predictor

_BATCH_SIZE = 8192
_LABEL_PREFIX = r"__[^\W_]+__"  # a saved model does not record its prefix


@attrs.frozen(kw_only=True)
class FastText(ModelOptions):
    """Scores are fastText's probabilities. Labels are named without a prefix such as `__label__`.

    Like its `predict`, it predicts the top label, unless `problem` is `multi-label`.
    """

    source: Any = attrs.field(metadata={"help": "a .bin or .ftz file, or a live model"})

    def load(self, device: str) -> Predictor:
        model, fingerprint = self.source, Fingerprint("live")
        if not hasattr(model, "predict"):
            fasttext, path = import_extra("fasttext", "fasttext"), existing_file(self.source)
            with blame(f"Reading {path} as a fastText model"):
                model = fasttext.load_model(str(path))
            fingerprint = Fingerprint(digest_files([path]), conclusive=True)
        settings = model.f.getArgs()
        if settings.model.name != "supervised":
            raise TopiclensError("This fastText model has word vectors, but no labels.")
        raw_labels = model.get_labels()

        def predict_top_labels(texts: list[str], label_count: int) -> Any:
            return model.predict([text.replace("\n", " ") for text in texts], k=label_count)

        def score_texts(texts: list[str]) -> Floats:
            # It omits labels that are very unlikely, and adds 1e-5 to every probability.
            predictions = zip(*predict_top_labels(texts, -1), strict=True)
            rows = (dict(zip(*prediction, strict=True)) for prediction in predictions)
            return np.minimum([[row.get(label, 0.0) for label in raw_labels] for row in rows], 1.0)

        def score_and_decide(texts: list[str]) -> tuple[Floats, Masks]:
            # Its sigmoid is a lookup table, so scores can tie, and argmax breaks ties differently.
            top_labels = [labels[0] if labels else "" for labels in predict_top_labels(texts, 1)[0]]
            return score_texts(texts), np.array(top_labels)[:, None] == np.array(raw_labels)

        prefix = re.compile(f"^({re.escape(settings.label)}|{_LABEL_PREFIX})")
        predictor = build_predictor(
            score_texts,
            score_and_decide,
            self,
            labels=[prefix.sub("", label) for label in raw_labels],
            activation="none",
            problem="single-label",
            fingerprint=fingerprint,
            batch_size=_BATCH_SIZE,
        )
        if settings.loss.name in ("ova", "ns") and self.problem == "auto":
            predictor.static_notes = (
                f"has the loss {settings.loss.name}, and is read as predicting its top label. If a "
                "text can have several labels or none, add --set model.problem=multi-label.",
            )
        return predictor
