"""The TopEx paper's protocol: the shap library's Partition explainer on tokens."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import attrs
import numpy as np
import shap

from topiclens import Diagnostics, Explanation, Item, LoadedModel, Text, TopiclensError, Traits
from topiclens.toolkit import at_least


@attrs.frozen(kw_only=True)
class Shap:
    """shap's Partition explainer with shap's masker, on the model's tokens, summed into words.

    Masking depends on each model's tokenizer, which alone can make two models differ.
    """

    traits: ClassVar[Traits] = Traits(additive=True)

    budget: int = attrs.field(
        default=500, validator=at_least(4), metadata={"help": "shap's max_evals for each text"}
    )
    batch_size: int = attrs.field(
        default=5,
        validator=at_least(1),
        metadata={"help": "shap's batch size, on which its values depend"},
    )
    seed: int = attrs.field(
        default=0, validator=at_least(0), metadata={"help": "the seed with which shap breaks ties"}
    )

    def check(self, model: LoadedModel) -> None:
        _build_masker(model)

    def attribute(
        self, model: LoadedModel, items: Sequence[Item]
    ) -> Iterator[tuple[int, Explanation]]:
        masker = _build_masker(model)
        explainer = shap.explainers.Partition(
            lambda texts: model.predict(list(map(str, texts))), masker
        )
        for index, item in enumerate(items):
            yield index, self._explain_text(explainer, masker, model, item.text)

    def _explain_text(
        self, explainer: Any, masker: Any, model: LoadedModel, text: Text
    ) -> Explanation:
        if text.is_pair:
            raise TopiclensError("shap does not support text pairs. Use partition.")
        offsets = np.array(
            masker.tokenizer(text.string, return_offsets_mapping=True)["offset_mapping"]
        )
        if not len(text) or not offsets.any():
            output = model.predict([text.string])[0]
            return Explanation(np.zeros((len(text), len(output))), output, output)
        masked_string, unmasked_string = (
            str(masker(np.full(len(offsets), is_present), text.string)[0][0])
            for is_present in (False, True)
        )
        if len(offsets) == 1:  # shap cannot build a tree over one token
            base, output = model.predict([masked_string, unmasked_string])
            values = (output - base)[None]
        else:
            values, base = self._run_explainer(explainer, text.string)
        diagnostics = {"altered": unmasked_string.split() != text.string.split()}
        return Explanation(
            text.sum_tokens(offsets, values), base, base + values.sum(axis=0), diagnostics
        )

    def _run_explainer(self, explainer: Any, string: str) -> tuple[Any, Any]:
        # shap draws from numpy's global generator, so the caller's state is restored afterwards.
        saved_state = np.random.get_state()  # noqa: NPY002
        np.random.seed(self.seed)  # noqa: NPY002
        try:
            explanation = explainer(
                [string], max_evals=self.budget, batch_size=self.batch_size, silent=True
            )
        finally:
            np.random.set_state(saved_state)  # noqa: NPY002
        return explanation.values[0].reshape(len(explanation.values[0]), -1), np.ravel(
            explanation.base_values[0]
        )

    def notes(self, explained: Mapping[LoadedModel, Diagnostics]) -> Iterator[str]:
        styles = {model.name: _describe_masking(model) for model in explained}
        if len(set(styles.values())) > 1:
            style_list = "; ".join(f"{name}: {style}" for name, style in styles.items())
            yield (
                f"shap masks these models differently ({style_list}), which alone can make topics "
                "differ. The partition method treats all models alike."
            )
        for model, diagnostics in explained.items():
            if altered_count := int(np.nansum(diagnostics.get("altered", 0))):
                yield (
                    f"shap's masker altered {altered_count} of {len(diagnostics['altered'])} texts "
                    f"for {model.name}, as by doubling emoji and curly apostrophes. Their values "
                    "are for the altered text."
                )


def _build_masker(model: LoadedModel) -> Any:
    try:
        masker = shap.maskers.Text(getattr(model.predictor, "tokenizer", None))
    except (AssertionError, TypeError) as error:
        raise TopiclensError(
            f"shap does not support the tokens that the tokenizer of {model.name!r} adds to a "
            "text. Use partition."
        ) from error
    offsets = masker.tokenizer("a", return_offsets_mapping=True).get("offset_mapping")
    if offsets is None:
        raise TopiclensError(
            f"The tokenizer of {model.name!r} returns no offsets to map tokens to words. Use "
            "partition."
        )
    # shap infers which side the special tokens are on. If wrong, it never masks an outer word.
    text_token_indices = np.flatnonzero([end > 0 for _, end in offsets])
    masker.keep_prefix, masker.keep_suffix = (
        text_token_indices[0],
        len(offsets) - 1 - text_token_indices[-1],
    )
    return masker


def _describe_masking(model: LoadedModel) -> str:
    """Describe how shap masks `model`. With no mask token, one `...` replaces a run of tokens."""
    masked_unit = "run of tokens" if model.mask_token == "..." else "token"
    return f"{model.mask_token} for each {masked_unit}"
