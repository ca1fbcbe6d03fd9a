"""The shap baseline, tuned for speed, with a count of the tokens that it evaluates."""

import numpy as np
import shap
import torch


class TunedShap:
    """shap's Partition explainer on a batched function, at `batch_size=64`."""

    def __init__(self, model, tokenizer):
        self.model, self.tokenizer = model, tokenizer
        self.token_count = 0
        # topiclens also excludes cuDNN attention, which builds a plan for each input shape.
        torch.backends.cuda.enable_cudnn_sdp(False)

    def predict(self, texts):
        inputs = self.tokenizer(list(texts), padding=True, truncation=True, return_tensors="pt")
        inputs = inputs.to(self.model.device)
        self.token_count += inputs["input_ids"].numel()
        with torch.inference_mode():
            return self.model(**inputs).logits.float().softmax(-1).cpu().numpy()

    def explain_text(self, string, max_evaluations=500, predict=None):
        """Return the token values of `string`, with shape (tokens, labels)."""
        explainer = shap.explainers.Partition(
            predict or self.predict, shap.maskers.Text(self.tokenizer)
        )
        np.random.seed(0)  # noqa: NPY002 (shap breaks ties with numpy's global generator)
        return explainer([string], max_evals=max_evaluations, batch_size=64, silent=True).values[0]

    def compute_default_and_exact_values(self, text, predict):
        """Return the word values of `text` under `predict`, at 500 evaluations and unlimited."""
        cached_scores = {}

        def predict_with_cache(strings):
            if uncached := list(
                dict.fromkeys(string for string in strings if string not in cached_scores)
            ):
                cached_scores.update(zip(uncached, predict(uncached), strict=True))
            return np.array([cached_scores[string] for string in strings])

        offsets = self.tokenizer(text.string, return_offsets_mapping=True)["offset_mapping"]
        return [
            text.sum_tokens(
                np.array(offsets), self.explain_text(text.string, budget, predict_with_cache)
            )
            for budget in (500, 10**9)
        ]
