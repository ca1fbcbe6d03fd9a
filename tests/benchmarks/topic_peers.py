"""Two candidates for the default topics, as topic sources."""

from functools import cache

import attrs
import numpy as np
import torch
import transformers
from scipy import sparse
from sklearn.decomposition import NMF
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

import corpora
from topiclens import Tokens, word_keys
from topiclens_plugins.topics.common.embedding import Embedder
from topiclens_plugins.topics.common.topic_models import Fit
from topiclens_plugins.topics.lda.tomotopy_lda import Tomotopy

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
KEYWORD_COUNT, MAX_TEXTS, MAX_WORDS = 25, 3000, 5000


def filter_vocabulary(tokens, word_mask):
    vocabulary = tuple(np.array(tokens.vocabulary, object)[word_mask])
    return tokens.within(vocabulary, np.where(word_mask, np.cumsum(word_mask) - 1, -1))


def select_content_words(tokens):
    words = tokens.vocabulary
    return filter_vocabulary(
        tokens, np.array([word.isalpha() and word not in ENGLISH_STOP_WORDS for word in words])
    )


@attrs.frozen(kw_only=True)
class LdaWithStopList(Tomotopy):
    def _filter_documents(self, tokens):
        return select_content_words(tokens)


@cache
def load_encoder():
    loaders = transformers.AutoModel.from_pretrained, transformers.AutoTokenizer.from_pretrained
    return [loader(ENCODER) for loader in loaders]


@cache
def embed_text(text):
    model, tokenizer = load_encoder()
    with torch.inference_mode():
        inputs = tokenizer(text, truncation=True, max_length=128, return_tensors="pt")
        return torch.nn.functional.normalize(model(**inputs)[0].mean(dim=1))[0].numpy()


@attrs.frozen
class KeyNmf:
    """NMF of each text's keywords: the words whose embeddings are nearest to the text's."""

    def fit(self, request):
        return request.remember(lambda: self._learn_topics(request))

    def _learn_topics(self, request):
        texts = corpora.sample_texts(request.corpus.texts, MAX_TEXTS, 0)
        tokens = select_content_words(Tokens.of(map(word_keys, texts)))
        tokens = filter_vocabulary(tokens, np.argsort(np.argsort(-tokens.counts)) < MAX_WORDS)
        word_embeddings = Embedder(ENCODER, "cpu")(tokens.vocabulary)
        cosines = np.array(list(map(embed_text, texts))) @ word_embeddings.T
        keyword_weights = np.zeros_like(cosines)
        keyword_weights[tokens.owners, tokens.ids] = cosines[tokens.owners, tokens.ids].clip(min=0)
        keyword_weights[keyword_weights < np.sort(keyword_weights, axis=1)[:, [-KEYWORD_COUNT]]] = 0
        nmf = NMF(30, random_state=request.seed, max_iter=400).fit(
            sparse.csr_array(keyword_weights)
        )
        weights = nmf.components_.T + 1e-12
        return Fit(list(tokens.vocabulary), weights, weights).build_topics()
