from collections import defaultdict
from collections.abc import Iterator, Sequence

import attrs
import numpy as np
import torch
from captum.attr import InputXGradient

import topiclens


@attrs.frozen(kw_only=True)
class GradientInput:
    """Each token's embedding times the score's gradient there, summed into words."""

    batch_tokens: int = attrs.field(
        default=2048, metadata={"help": "maximum tokens per batch; a longer text is one batch"}
    )

    traits = topiclens.Traits(signed=True, additive=False, needs_gradients=True)

    def attribute(
        self, model: topiclens.LoadedModel, items: Sequence[topiclens.Item]
    ) -> Iterator[tuple[int, topiclens.Explanation]]:
        encoded = [model.predictor.encode(item.text.string) for item in items]
        # `forward` takes no padding, so only texts of one length can share a batch.
        indices_by_length = defaultdict(list)
        for index, (ids, _) in enumerate(encoded):
            indices_by_length[len(ids)].append(index)
        for length, indices in indices_by_length.items():
            batch_size = max(1, self.batch_tokens // length)
            for start in range(0, len(indices), batch_size):
                batch = indices[start : start + batch_size]
                ids, spans = zip(*(encoded[index] for index in batch), strict=True)
                texts = [items[index].text for index in batch]
                yield from zip(
                    batch, _explain_batch(model, texts, ids, np.array(spans)), strict=True
                )


def _explain_batch(
    model: topiclens.LoadedModel,
    texts: Sequence[topiclens.Text],
    token_ids: Sequence[list[int]],
    spans: np.ndarray,
) -> Iterator[topiclens.Explanation]:
    predictor = model.predictor
    embedding_layer = predictor.module.get_input_embeddings()
    ids = torch.tensor(token_ids, device=embedding_layer.weight.device)
    # Added tokens such as [CLS] span (0, 0). `sum_tokens` would assign them to the first word.
    is_text_token = spans.any(axis=-1)

    with torch.no_grad():
        embeddings = embedding_layer(ids)
        # The values estimate the change from zero embeddings, so that is the base.
        zeroed = embeddings.masked_fill(
            torch.tensor(is_text_token, device=ids.device)[..., None], 0
        )
        base = predictor.forward(ids, zeroed).cpu().double().numpy()
        output = predictor.forward(ids).cpu().double().numpy()

    method = InputXGradient(lambda inputs: predictor.forward(ids, inputs))
    embeddings.requires_grad_()
    label_values = [
        method.attribute(embeddings, target=label).detach().sum(dim=-1)
        for label in range(len(model.labels))
    ]
    values = torch.stack(label_values, dim=-1).cpu().double().numpy()
    # These passes called the predictor directly, so topiclens did not count them.
    model.evaluations += len(texts) * (len(label_values) + 2)

    for row, (text, token_mask) in enumerate(zip(texts, is_text_token, strict=True)):
        word_values = text.sum_tokens(spans[row, token_mask], values[row, token_mask])
        yield topiclens.Explanation(word_values, base[row], output[row])
