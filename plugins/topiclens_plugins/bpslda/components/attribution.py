"""BP-sLDA's evidence scores as word values."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, cast

import attrs
import numpy as np

from topiclens import Explanation, Item, LoadedModel, TopiclensError, Traits, word_key
from topiclens_plugins.attribution.masking import MaskedScorer
from topiclens_plugins.bpslda.components.model import BpsldaPredictor
from topiclens_plugins.bpslda.evidence import compute_evidence, find_runner_up


@attrs.frozen(kw_only=True)
class BpsldaEvidence:
    """Each word's evidence for a label against the most probable other class. It needs no sampling.

    Each occurrence gets its term's score divided by its count. Out-of-vocabulary words get 0.
    """

    traits: ClassVar[Traits] = Traits(scale="log-likelihood ratios")

    def check(self, model: LoadedModel) -> None:
        predictor = model.predictor
        if not isinstance(predictor, BpsldaPredictor) or predictor.saved.task != "classification":
            raise TopiclensError(
                f"bpslda-evidence explains only a BP-sLDA classifier, which {model.name!r} is not. "
                "Use partition."
            )
        if predictor.options.preprocess is not None:
            raise TopiclensError(
                "Evidence cannot be traced to words through `preprocess`. Use partition."
            )

    def attribute(
        self, model: LoadedModel, items: Sequence[Item]
    ) -> Iterator[tuple[int, Explanation]]:
        predictor = cast(BpsldaPredictor, model.predictor)
        saved_model = predictor.saved
        words = [list(map(word_key, item.text.words)) for item in items]
        counts = saved_model.terms.count_terms(words)
        thetas, outputs = saved_model.infer_documents(counts, predictor.device)
        columns = []
        for label in range(len(model.labels)):
            classes = np.full(len(items), label)
            scores = compute_evidence(
                saved_model.network, counts, thetas, classes, find_runner_up(outputs, classes)
            ).scores
            columns.append(scores.data / counts.data)
        # The last row is for out-of-vocabulary words.
        values = np.pad(np.stack(columns, axis=1), [(0, 1), (0, 0)])
        word_values = []
        for row, keys in enumerate(words):
            data_indices = range(counts.indptr[row], counts.indptr[row + 1])
            index_by_term = {
                saved_model.terms.vocabulary[counts.indices[index]]: index for index in data_indices
            }
            word_values.append(values[[index_by_term.get(key, -1) for key in keys]])
        return MaskedScorer(model).build_explanations(items, word_values)
