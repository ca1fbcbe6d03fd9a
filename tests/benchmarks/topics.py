"""The lexicon matcher at scale, and the overhead of `lda` over tomotopy."""

import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import tomotopy

import corpora
import topiclens
from harness import build_topic_request, parse_arguments, print_table, time_call
from topiclens.stages.topic_statistics.fitting import fit_topics
from topiclens_plugins.topics.lda.base import iterate_word_lists
from topiclens_plugins.topics.lda.tomotopy_lda import Tomotopy
from topiclens_plugins.topics.lexicon.component import Lexicon


def benchmark_lexicon(directory, seed):
    """Time reading a 100,000-entry `.dic`, half wildcards, and matching a million unique words."""
    rng = np.random.default_rng(seed)
    letters = rng.integers(97, 123, (1_100_000, 12), dtype=np.uint8).view("S12").ravel()
    words = [
        word[:length].decode()
        for word, length in zip(letters, rng.integers(5, 13, len(letters)), strict=True)
    ]
    words = list(dict.fromkeys(words))[:1_000_000]
    terms = [word[: rng.integers(4, 9)] + "*" for word in words[:50_000]] + words[50_000:100_000]
    lines = [f"{index}\tcategory {index}" for index in range(70)]
    lines += ["%", *(f"{term}\t{index % 70}\t{index % 13}" for index, term in enumerate(terms))]
    path = Path(directory, "large.dic")
    path.write_text("\n".join(["%", *lines]))
    sample = topiclens.Tokens.of([words])
    seconds, topics = time_call(Lexicon(source=str(path)).fit, SimpleNamespace(sample=sample))
    return {
        "entries": len(terms),
        "words": len(words),
        "matched": (topics.matches >= 0).sum(),
        "seconds": seconds,
    }


def benchmark_lda(directory, name, texts, seed):
    """Time `lda` from raw `texts` to stored topics, against tomotopy on tokenised documents."""
    source = Tomotopy()
    arguments = build_topic_request(texts, source, seed, directory)
    topiclens.word_key.cache_clear()
    topiclens_seconds, _ = time_call(fit_topics, *arguments)
    documents = list(
        iterate_word_lists(
            source._filter_documents(topiclens.Tokens.of(map(topiclens.word_keys, texts)))
        )
    )

    def train_tomotopy():
        model = tomotopy.LDAModel(k=30, alpha=5 / 30, eta=0.01, seed=seed)
        model.optim_interval = 0
        for words in documents:
            model.add_doc(words)
        model.train(1000, workers=1)

    tomotopy_seconds, _ = time_call(train_tomotopy)
    return {
        "texts": f"{len(texts)} {name}",
        "ours s": topiclens_seconds,
        "tomotopy s": tomotopy_seconds,
        "ratio": topiclens_seconds / tomotopy_seconds,
    }


if __name__ == "__main__":
    options = parse_arguments(__doc__)
    with tempfile.TemporaryDirectory() as temporary_directory:
        print_table([benchmark_lexicon(temporary_directory, options.seed)])
        samples = {
            "cebab": corpora.read_cebab("train")[0],
            "imdb": corpora.sample_texts(corpora.read_imdb()[0], 1500, options.seed),
        }
        print_table(
            [
                benchmark_lda(temporary_directory, name, texts, options.seed)
                for name, texts in samples.items()
            ]
        )
