"""LDA by gensim."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from topiclens import Tokens, TopiclensError, progress
from topiclens.toolkit import at_least
from topiclens_plugins.topics.lda.base import Lda, LdaModel


@attrs.frozen(kw_only=True)
class Gensim(Lda):
    """LDA by variational Bayes with the paper's settings, or a saved gensim `LdaModel`.

    A saved model is a pickle: loading one runs its code.
    """

    iterations: int = attrs.field(
        default=30, validator=at_least(1), metadata={"help": "passes over the corpus"}
    )

    def check(self) -> None:
        _import_gensim()
        super().check()

    def get_version(self) -> str:
        return str(_import_gensim().__version__)

    def train_model(self, documents: Tokens, seed: int, beta: float) -> LdaModel:
        texts = np.split(documents.ids, documents.offsets[1:-1])
        bags = [list(Counter(text.tolist()).items()) for text in texts if len(text)]
        with progress("Fitting topics", self.iterations * len(bags)) as progress_bar:
            return _convert_model(
                self._fit_model(_ProgressCorpus(bags, progress_bar), documents, seed, beta)
            )

    def _fit_model(self, bags: _ProgressCorpus, documents: Tokens, seed: int, beta: float) -> Any:
        return _import_gensim().models.LdaModel(
            bags,
            num_topics=self.count,
            id2word=dict(enumerate(documents.vocabulary)),
            alpha=self.alpha / self.count,
            eta=beta,
            passes=self.iterations,
            update_every=0,  # batch updates, as online updates depend on row order
            eval_every=None,
            random_state=seed,
        )

    def read_model(self, path: Path) -> LdaModel:
        load = _import_gensim().models.LdaModel.load
        try:
            return _convert_model(load(str(path)))
        except Exception as error:
            raise TopiclensError(
                f"{path} is not a complete gensim LdaModel. Keep its .state, .id2word and .npy "
                "files in the same directory."
            ) from error


@attrs.frozen
class _ProgressCorpus:
    """A corpus that advances `progress_bar` as it is iterated."""

    bags: list[list[tuple[int, int]]]
    progress_bar: Any

    def __len__(self) -> int:
        return len(self.bags)

    def __iter__(self) -> Iterator[list[tuple[int, int]]]:
        for bag in self.bags:
            self.progress_bar.update()
            yield bag


def _import_gensim() -> Any:
    try:
        import gensim
    except ImportError as error:
        raise TopiclensError(
            f"--topics gensim cannot run here: {error}. pip cannot install gensim on Python 3.14 "
            "or later. Install it from conda-forge, or use --topics lda."
        ) from error
    return gensim


def _convert_model(model: Any) -> LdaModel:
    terms = [model.id2word[term] for term in range(model.num_terms)]
    return LdaModel(terms, model.get_topics().T, model.state.sstats.sum(axis=1), model.alpha)
