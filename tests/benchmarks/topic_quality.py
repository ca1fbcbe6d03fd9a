"""The coherence and stability of the default topics, against LDA and two other candidates."""

import functools
import tempfile

import gensim
import numpy as np
import pandas as pd
import transformers
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import corpora
import planted
import topiclens
from harness import build_topic_request, parse_arguments, print_table, time_call
from topic_peers import KeyNmf, LdaWithStopList
from topiclens import Tokens, word_keys
from topiclens.stages.topic_statistics.fitting import fit_topics
from topiclens_plugins.topics.common.learned import compute_matched_cosines

SOURCES = {
    "clusters": "clusters",
    "lda": "lda",
    "lda, stop list": LdaWithStopList(),
    "KeyNMF": KeyNmf(),
}
TASKS = {"ag_news": "news", "goemotions": "emotions"}
TOP_WORD_COUNT, IMDB_TEXT_COUNT = 10, 3000


def fit_topic_source(texts, source, seed, cache):
    """Fit `source` to `texts` as a run does, and return the elapsed seconds and the topics."""
    seconds, fit_result = time_call(fit_topics, *build_topic_request(texts, source, seed, cache))
    return seconds, fit_result.topics


@functools.cache
def load_gpt2_embeddings():
    model = transformers.AutoModel.from_pretrained("openai-community/gpt2")
    tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
    return model.wte.weight.detach().numpy(), tokenizer


def embed_with_gpt2(words):
    """Return GPT-2 embeddings of `words`, which are independent of the corpus and the topic
    embedder.
    """
    embeddings, tokenizer = load_gpt2_embeddings()
    return np.array([embeddings[tokenizer.encode(f" {word}")].mean(axis=0) for word in words])


class TopicEvaluator:
    """Topic metrics. Top words have the highest expected counts. Word groups are skipped."""

    def __init__(self, texts, themes, seed):
        documents, self.themes = list(map(word_keys, texts)), themes
        self.tokens = tokens = Tokens.of(documents)
        self.counts = sparse.csr_array((np.ones(len(tokens.ids)), (tokens.owners, tokens.ids)))
        epochs = int(np.clip(10_000_000 // len(tokens.ids), 5, 30))
        self.vectors = gensim.models.Word2Vec(
            documents, sg=1, min_count=1, seed=seed, epochs=epochs, workers=1
        ).wv

    def compute_memberships(self, topics):
        rows = pd.Index(topics.terms).get_indexer(self.tokens.vocabulary)
        weights = topics.weights.toarray()
        weights /= weights.sum(axis=1, keepdims=True).clip(min=1e-300)
        is_content = [name[0].isdigit() for name in topics.names]
        return np.where(rows[:, None] >= 0, weights[rows], 0)[:, is_content]

    def compute_expected_counts(self, topics):
        return self.compute_memberships(topics) * self.tokens.counts[:, None]

    def compute_coherence(self, topics):
        """Return the similarity of the top words of `topics` in two embeddings, and their NPMI."""
        top_ids = np.argsort(-self.compute_expected_counts(topics), axis=0)[:TOP_WORD_COUNT].T
        words = [[self.tokens.vocabulary[word] for word in word_ids] for word_ids in top_ids]
        frequent_words, pairs = self.vectors.index_to_key[:3000], np.triu_indices(TOP_WORD_COUNT, 1)

        def compute_mean_cosine(embed):
            centred = np.array(list(map(embed, words))) - embed(frequent_words).mean(axis=0)
            unit_vectors = centred / np.linalg.norm(centred, axis=2, keepdims=True)
            return np.einsum("tid,tjd->tij", unit_vectors, unit_vectors)[:, *pairs].mean()

        occurrences, npmi = sparse.csc_array(self.counts > 0, dtype=float), []
        for word_ids in top_ids:
            joint = (
                occurrences[:, word_ids].T @ occurrences[:, word_ids]
            ).toarray() / occurrences.shape[0] + 1e-12
            independent = np.outer(joint.diagonal(), joint.diagonal())
            npmi.append((np.log(joint / independent) / -np.log(joint))[pairs].mean())
        return {
            "GPT-2": compute_mean_cosine(embed_with_gpt2),
            "word2vec": compute_mean_cosine(self.vectors.__getitem__),
            "NPMI": np.mean(npmi),
        }

    def compute_theme_agreement(self, topics):
        """Return means over classes and aspects: the best correlation of `topics`, and the held-out
        AUC.
        """
        proportions = self.counts @ self.compute_memberships(topics)
        proportions = np.sqrt(proportions / proportions.sum(axis=1, keepdims=True).clip(min=1e-9))
        train_count, best_correlations, aucs = len(proportions) // 2, [], []
        for theme_mask in self.themes.to_numpy().T:
            best_correlations.append(np.nanmax(np.corrcoef(theme_mask, proportions.T)[0, 1:]))
            estimator = LogisticRegression(alpha=0.1, max_iter=500).fit(
                proportions[:train_count], theme_mask[:train_count]
            )
            aucs.append(
                roc_auc_score(
                    theme_mask[train_count:], estimator.decision_function(proportions[train_count:])
                )
            )
        return {"best r": np.mean(best_correlations), "AUC": np.mean(aucs)}

    def compute_stability(self, topics, refitted_topics):
        return (
            compute_matched_cosines(
                self.compute_expected_counts(topics), self.compute_expected_counts(refitted_topics)
            )
            >= 0.7
        ).mean()


def compute_function_word_fraction(topics):
    """Return the fraction of the words in the names of `topics` that are gensim stop words.

    That list also contains content words such as "get" and "computer".
    """
    words = [word for name in topics.names if name[0].isdigit() for word in name.split()[1:]]
    return np.mean([word in gensim.parsing.preprocessing.STOPWORDS for word in words])


def benchmark_quality(options, cache):
    seed = options.seed
    for name in options.corpora:
        texts, themes = corpora.read_corpus_with_themes(name)
        if name == "imdb":  # sorted by label, and too large for LDA to fit quickly
            sampled_rows = np.random.default_rng(seed).permutation(len(texts))[:IMDB_TEXT_COUNT]
            texts, themes = [texts[row] for row in sampled_rows], themes.iloc[sampled_rows]
        evaluator = TopicEvaluator(texts, themes, seed)
        half_corpus = corpora.sample_texts(texts, len(texts) // 2, seed)
        model, rows = planted.build_model_spec("tiny", TASKS.get(name, "cebab"), 300), []
        for source_name in options.sources:
            source = SOURCES[source_name]
            _, topics = fit_topic_source(texts, source, seed, cache)
            result = topiclens.explain(
                texts, model, topics=source, seed=seed, cache=cache, limit=50
            )
            row = {
                "corpus": name,
                "source": source_name,
                "topics": evaluator.compute_expected_counts(topics).shape[1],
            }
            row |= evaluator.compute_coherence(topics) | evaluator.compute_theme_agreement(topics)
            row["seed"] = evaluator.compute_stability(
                topics, fit_topic_source(texts, source, seed + 1, cache)[1]
            )
            row["half"] = evaluator.compute_stability(
                topics, fit_topic_source(half_corpus, source, seed + 1, cache)[1]
            )
            row |= {"held": result.coverage[0], "function": compute_function_word_fraction(topics)}
            rows.append(row)
        print_table(rows, digits=2)


def benchmark_speed(options, cache):
    """Time `clusters` on a million texts, each the concatenation of two GoEmotions comments."""
    comments = np.array(corpora.read_goemotions("train"), object)
    prefixes, suffixes = np.random.default_rng(options.seed).choice(comments, (2, 1_000_000))
    seconds, topics = fit_topic_source(
        list(prefixes + " " + suffixes), "clusters", options.seed, cache
    )
    print_table([{"texts": len(prefixes), "topics": len(topics.names), "seconds": seconds}])


if __name__ == "__main__":
    names = ["cebab", "ag_news", "goemotions", "yelp", "imdb", "blog"]
    options = parse_arguments(
        __doc__, parts=["speed", "quality"], corpora=names, sources=list(SOURCES)
    )
    with tempfile.TemporaryDirectory() as temporary_directory:
        for part in options.parts:
            {"speed": benchmark_speed, "quality": benchmark_quality}[part](
                options, temporary_directory
            )
