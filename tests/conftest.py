from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=100
)
settings.load_profile("seeded")

TOKENIZERS = {
    "bert": "nlptown/bert-base-multilingual-uncased-sentiment",
    "distilbert": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "roberta": "distilbert/distilroberta-base",
    "gpt2": "openai-community/gpt2",
}


@pytest.fixture(autouse=True)
def isolated_directories(tmp_path, monkeypatch):
    """Give each test its own working directory and store under `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOPICLENS_CACHE", str(tmp_path / "store"))


@pytest.fixture(scope="session")
def data():
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the public corpora are not beside the checkout, in ../shared/data")
    return directory


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Return a function that saves a small random classifier and returns its directory."""
    import torch
    import transformers

    saved = {}

    def save_classifier(kind, tokenizer=None, seed=0, **config):
        key = kind, tokenizer, seed, repr(config)
        if key not in saved:
            loaded_tokenizer = transformers.AutoTokenizer.from_pretrained(
                TOKENIZERS[tokenizer or kind]
            )
            sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
            sizes |= {
                "vocab_size": len(loaded_tokenizer),
                "max_position_embeddings": 64,
                "initializer_range": 0.4,
            }
            sizes["hidden_dim" if kind == "distilbert" else "intermediate_size"] = 32
            labels = (
                {}
                if "num_labels" in config
                else {"id2label": {0: "bad", 1: "good"}, "label2id": {"bad": 0, "good": 1}}
            )
            torch.manual_seed(seed)
            model = transformers.AutoModelForSequenceClassification.from_config(
                transformers.AutoConfig.for_model(kind, **sizes | labels | config)
            )
            with torch.no_grad():  # fresh biases and norms are 0 and 1, which would hide mistakes
                for weights in model.parameters():
                    weights += 0.1 * torch.randn_like(weights) * (weights.ndim == 1)
            saved[key] = tmp_path_factory.mktemp(kind)
            model.save_pretrained(saved[key])
            loaded_tokenizer.save_pretrained(saved[key])
        return str(saved[key])

    return save_classifier


@pytest.fixture
def cli(capsys):
    """Return a function that runs the command line and returns its status, stdout and stderr."""
    from topiclens.cli import main

    def run_cli(*arguments):
        capsys.readouterr()
        return main(list(map(str, arguments))), *capsys.readouterr()

    return run_cli
