import numpy as np
import torch
from transformers import BertConfig, BertForSequenceClassification, BertTokenizer

import topiclens
from topiclens.testing import parametrize_with_checks

VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "good", "dull", "film", "##s"]
# Each text, with the positions of each word's tokens. The first two share a batch.
TEXTS = {
    "a good film": [[1], [2], [3]],
    "dull films": [[1], [2, 3]],
    "good films a dull film": [[1], [2, 3], [4], [5], [6]],
}


@parametrize_with_checks("attribution", "gradient-input")
def test_conformance(check):
    check()


def test_values_match_finite_differences(tmp_path):
    """Check each word's value against the score's derivative as its embeddings are scaled."""
    torch.manual_seed(0)
    tokenizer = BertTokenizer(vocab={token: index for index, token in enumerate(VOCABULARY)})
    config = BertConfig(
        vocab_size=len(VOCABULARY),
        hidden_size=8,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
        num_labels=3,
        initializer_range=0.5,  # With the default, every slope is nearly 0.
    )
    model = BertForSequenceClassification(config).eval()
    result = topiclens.explain(
        list(TEXTS),
        (model, tokenizer),
        attribution="gradient-input",
        topics={"praise": ["good"], "blame": ["dull"]},
        device="cpu",
        cache=tmp_path,
    )
    table = result.table("attributions").pivot(
        index=["text", "position"], columns="label", values="value"
    )

    model.double()  # Small differences need the precision.

    @torch.no_grad()
    def compute_score(text, tokens, factor):
        embeddings = model.get_input_embeddings()(torch.tensor([tokenizer.encode(text)]))
        embeddings[0, tokens] *= factor
        return model(inputs_embeds=embeddings).logits.softmax(dim=-1)[0].numpy()

    step = 1e-5
    slopes = [
        (compute_score(text, tokens, 1 + step) - compute_score(text, tokens, 1 - step)) / (2 * step)
        for text, words in TEXTS.items()
        for tokens in words
    ]
    assert np.abs(slopes).max() > 0.01
    np.testing.assert_allclose(table, slopes, atol=1e-5)
