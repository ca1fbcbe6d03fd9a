"""An NLI model as a classifier: a label's score is the entailment of its hypothesis."""

from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from topiclens import (
    Floats,
    PredictorAttributes,
    Text,
    TopiclensError,
    Variants,
    digest,
)
from topiclens.toolkit import listing, options_of
from topiclens_plugins.model.common.activation import apply_activation, resolve_activation
from topiclens_plugins.model.common.options import digest_function, load_preprocess
from topiclens_plugins.model.huggingface.component import CheckpointOptions, HuggingFace

_DEFAULT_HYPOTHESIS = "This example is {}."  # the default in transformers


@attrs.frozen(kw_only=True)
class ZeroShot(CheckpointOptions):
    """Scores equal those of transformers' zero-shot pipeline. The hypothesis is never removed.

    With `problem=multi-label`, each label is scored independently.
    """

    source: Any = attrs.field(
        metadata={"help": "an NLI model's hub id or directory, or a live zero-shot pipeline"}
    )
    hypothesis: str | None = attrs.field(
        default=None,
        metadata={
            "help": f"a sentence with {{}} for the label; by default {_DEFAULT_HYPOTHESIS!r}"
        },
    )

    def load(self, device: str) -> ZeroShotPredictor:
        source, pipeline_settings = self.source, dict[str, Any]()
        if hasattr(source, "_preprocess_params"):
            pipeline_settings = source._preprocess_params | source._postprocess_params
            source = source.model, source.tokenizer
        labels = self.labels or tuple(pipeline_settings.get("candidate_labels", ()))
        hypothesis = self.hypothesis or pipeline_settings.get(
            "hypothesis_template", _DEFAULT_HYPOTHESIS
        )
        if not labels:
            raise TopiclensError("A zero-shot model needs labels: --set model.labels=A,B.")
        if "{}" not in hypothesis:
            raise TopiclensError(f"The hypothesis {hypothesis!r} has no {{}} for the label.")
        is_multi_label = (
            pipeline_settings.get("multi_label")
            if self.problem == "auto"
            else self.problem == "multi-label"
        )
        overrides: dict[str, Any] = {
            "source": source,
            "labels": (),
            "activation": "logit",
            "preprocess": None,
        }
        options = {name: value for name, value in options_of(self).items() if name != "hypothesis"}
        nli = HuggingFace(**options | overrides).load(device)
        return ZeroShotPredictor(
            nli, self, labels, hypothesis, bool(is_multi_label) or len(labels) == 1
        )


class ZeroShotPredictor(PredictorAttributes):
    def __init__(
        self,
        nli: Any,
        options: ZeroShot,
        labels: Sequence[str],
        hypothesis: str,
        is_multi_label: bool,
    ) -> None:
        self._nli, self.labels, self._is_multi_label = nli, labels, is_multi_label
        self._hypotheses = [hypothesis.replace("{}", label) for label in labels]
        self._entailment_index = _find_entailment_index(nli.labels)
        self._preprocess = load_preprocess(options)
        self.activation = resolve_activation(
            options.activation, "sigmoid" if is_multi_label else "softmax", is_fixed=True
        )
        self.problem = "multi-label" if is_multi_label else "single-label"
        self.mask_token, self.truncation_side = nli.mask_token, nli.truncation_side
        self.is_slow = nli.is_slow
        preprocess_digest = digest_function(options.preprocess, self._preprocess)
        self.fingerprint = attrs.evolve(
            nli.fingerprint,
            digest=digest(
                nli.fingerprint.digest, self._hypotheses, is_multi_label, preprocess_digest
            ),
            conclusive=nli.fingerprint.conclusive and not self._preprocess,
        )

    def notes(self, texts: list[str]) -> Iterator[str]:
        yield from self._nli.notes(texts)

    def fits(self, text: str) -> bool:
        return all(map(self._nli.fits, self._build_pairs([text])))

    def predict(self, texts: list[str]) -> Floats:
        return self._compute_scores(self._nli.predict(self._build_pairs(texts)))

    def predict_variants(self, requests: Sequence[Variants]) -> Floats:
        if self._preprocess:
            return self.predict([text for request in requests for text in request.strings()])
        pair_requests = [
            attrs.evolve(request, text=Text.pair(request.text, hypothesis))
            for hypothesis in self._hypotheses
            for request in requests
        ]
        return self._compute_scores(self._nli.predict_variants(pair_requests))

    def _build_pairs(self, texts: list[str]) -> list[str]:
        if any(len(Text.split_fields(text)) > 1 for text in texts):
            raise TopiclensError("A zero-shot model takes single texts. Leave out --pair-column.")
        texts = list(map(self._preprocess, texts)) if self._preprocess else texts
        return [
            Text.pair(text, hypothesis).string for hypothesis in self._hypotheses for text in texts
        ]

    def _compute_scores(self, logits: Floats) -> Floats:
        """Return scores of shape (texts, labels) from `logits`, in hypothesis-major order."""
        scores = logits[:, self._entailment_index]
        if self._is_multi_label:
            scores = scores - logits[:, -1 if self._entailment_index == 0 else 0]
        return apply_activation(scores.reshape(len(self.labels), -1).T, self.activation)


def _find_entailment_index(labels: Sequence[str]) -> int:
    for index, label in enumerate(labels):
        if label.lower().startswith("entail"):
            return index
    raise TopiclensError(
        f"A zero-shot model must be trained for NLI, with a label for entailment. This one has "
        f"{listing(labels)}."
    )
