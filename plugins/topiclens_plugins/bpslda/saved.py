"""A trained model with its vocabulary, and its file: a versioned `.npz` with no pickle."""

import json
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import attrs
import numpy as np
import torch
from scipy import special
from scipy.sparse import csr_array

from topiclens import Floats, OutputFolder, TopiclensError
from topiclens.toolkit import blame, existing_file
from topiclens_plugins.bpslda.network import Network
from topiclens_plugins.bpslda.terms import Terms
from topiclens_plugins.topics.common.function_words import UNINFORMATIVE_WORDS
from topiclens_plugins.topics.common.learned import NAME_WORD_COUNT, format_topic_name

MODEL_VERSION = 1
Task = Literal["classification", "regression", "unsupervised"]
# The first member's name is in the file's first bytes, where the registry looks for it.
_HEADER = "topiclens-bpslda"
_MAX_SAMPLE_DOCUMENTS = 5000


@attrs.frozen(eq=False, kw_only=True)
class SavedModel:
    """A trained network with its vocabulary and labels.

    `shares` is each topic's fraction of the training words. `columns` names the record columns that
    the model reads, and is empty if it reads texts.
    """

    network: Network
    terms: Terms
    labels: tuple[str, ...]
    task: Task
    shares: Floats
    columns: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, estimator: Any, terms: Terms, counts: csr_array, columns: tuple[str, ...] = ()
    ) -> SavedModel:
        """Build a model from a fitted `estimator`, and the `terms` and `counts` of its training."""
        task: Task = "unsupervised"
        labels: tuple[str, ...] = ()
        if hasattr(estimator, "classes_"):
            task, labels = "classification", tuple(map(str, estimator.classes_))
        elif hasattr(estimator, "predict"):
            task, labels = "regression", ("prediction",)
        sample = counts[:: 1 + counts.shape[0] // _MAX_SAMPLE_DOCUMENTS]
        topic_sizes = (sample.sum(axis=1) + 1e-9) @ estimator.transform(sample)
        return cls(
            network=estimator.network_,
            terms=terms,
            labels=labels,
            task=task,
            shares=topic_sizes / topic_sizes.sum(),
            columns=columns,
        )

    def infer_documents(self, counts: csr_array, device: torch.device) -> tuple[Floats, Floats]:
        """Return theta, and the class probabilities or the prediction, for each row of `counts`."""
        thetas = self.network.infer_thetas(counts, device)
        outputs = thetas @ self.network.weights.T
        if self.task == "classification":
            return thetas, special.softmax(outputs, axis=1)
        return thetas, outputs

    def select_topic_terms(self, count: int) -> list[list[str]]:
        """Return `count` terms for each topic, alternating discriminative and contrastive ones.

        Function words are excluded.
        """
        vocabulary = np.array(self.terms.vocabulary, object)
        candidate_count = count + len(UNINFORMATIVE_WORDS)
        topic_terms = []
        for rankings in zip(
            self.network.rank_discriminative_terms(candidate_count),
            self.network.rank_contrastive_terms(candidate_count),
            strict=True,
        ):
            content_terms = (
                [term for term in vocabulary[ranking] if term not in UNINFORMATIVE_WORDS]
                for ranking in rankings
            )
            interleaved = dict.fromkeys(chain.from_iterable(zip(*content_terms, strict=False)))
            topic_terms.append(sorted(interleaved, key=_is_uninformative)[:count])
        return topic_terms

    def get_topic_labels(self) -> list[str]:
        """Return the label with the largest weight for each topic."""
        return [self.labels[label_index] for label_index in self.network.weights.argmax(axis=0)]

    def build_topic_names(self) -> list[str]:
        return [
            format_topic_name(topic, terms, False)
            for topic, terms in enumerate(self.select_topic_terms(NAME_WORD_COUNT))
        ]

    def save(self, path: str | Path) -> None:
        header = {
            "format": MODEL_VERSION,
            "task": self.task,
            "labels": self.labels,
            "columns": self.columns,
            "alpha": self.network.alpha,
            "layers": self.network.layers,
            "terms": self.terms.vocabulary,
        }
        arrays: dict[str, Any] = {_HEADER: np.frombuffer(json.dumps(header).encode(), np.uint8)}
        arrays |= {"phi": self.network.phi, "weights": self.network.weights, "shares": self.shares}
        with (
            OutputFolder(Path(path).parent).create(Path(path).name) as temporary_path,
            temporary_path.open("wb") as file,
        ):
            np.savez(file, **arrays)

    @classmethod
    def read(cls, path: str | Path) -> SavedModel:
        with blame(f"Reading {path} as a BP-sLDA model"), existing_file(path).open("rb") as file:
            arrays = np.lib.npyio.NpzFile(file, allow_pickle=False)
            header = json.loads(arrays[_HEADER].tobytes())
            if header["format"] > MODEL_VERSION:
                raise TopiclensError(
                    f"{path} has format {header['format']}. Upgrade topiclens to read it."
                )
            return cls(
                network=Network(
                    arrays["phi"], arrays["weights"], header["alpha"], header["layers"]
                ),
                terms=Terms(tuple(header["terms"])),
                labels=tuple(header["labels"]),
                task=header["task"],
                shares=arrays["shares"],
                columns=tuple(header["columns"]),
            )

    @classmethod
    def load_text_model(cls, source: Any) -> SavedModel:
        """Return the model `source`, reading it if it is a path. Raise if it is for records."""
        model = source if isinstance(source, cls) else cls.read(source)
        if model.columns:
            raise TopiclensError(
                "This BP-sLDA model reads records, not texts. Use `topiclens bpslda evidence` on "
                "it."
            )
        return model


def _is_uninformative(term: str) -> bool:
    """Return whether `term` is a number or one ASCII character, such as the "u" of "U.S."."""
    return term.isdigit() or (len(term) == 1 and term.isascii())
