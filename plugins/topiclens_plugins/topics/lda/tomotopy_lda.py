"""LDA by tomotopy."""

import subprocess
import sys
import warnings
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import tomotopy

from topiclens import Tokens, TopiclensError, progress
from topiclens.toolkit import at_least
from topiclens_plugins.topics.lda.base import Lda, LdaModel, iterate_word_lists

_WORDS_PER_STEP, _MAX_ITERATIONS_PER_STEP = 5_000_000, 50  # Ctrl-C is handled between steps
_MAX_TOPIC_COUNTS = 250_000_000  # tomotopy stores a count for each topic in each text


@attrs.frozen(kw_only=True)
class Tomotopy(Lda):
    """LDA by Gibbs sampling with the paper's settings, or a saved tomotopy `LDAModel`.

    A saved model contains a pickle: loading one runs its code.
    """

    workers: int = attrs.field(
        default=1,
        validator=at_least(1),
        metadata={"help": "threads; the topics for a seed depend on this number"},
    )

    def get_version(self) -> str:
        return f"{tomotopy.__version__} {tomotopy.isa}"

    def train_model(self, documents: Tokens, seed: int, beta: float) -> LdaModel:
        if len(documents) * self.count > _MAX_TOPIC_COUNTS:
            raise TopiclensError(
                f"{self.count:,} topics times {len(documents):,} texts is over the limit of "
                f"{_MAX_TOPIC_COUNTS:,}. Lower --set topics.count, or learn from fewer texts with "
                "--set topics.corpus=FILE."
            )
        model = tomotopy.LDAModel(k=self.count, alpha=self.alpha / self.count, eta=beta, seed=seed)
        model.optim_interval = 0
        for words in iterate_word_lists(documents):
            model.add_doc(words)
        step_size = int(np.clip(_WORDS_PER_STEP // len(documents.ids), 1, _MAX_ITERATIONS_PER_STEP))
        with progress("Fitting topics", self.iterations) as progress_bar, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The training result may differ")
            for completed_count in range(0, self.iterations, step_size):
                iteration_count = min(step_size, self.iterations - completed_count)
                model.train(
                    iteration_count,
                    workers=self.workers,
                    parallel=tomotopy.ParallelScheme.PARTITION,
                )
                progress_bar.update(iteration_count)
        return _convert_model(model)

    def read_model(self, path: Path) -> LdaModel:
        # tomotopy aborts on a foreign file and hangs on a truncated one, so test in a subprocess.
        load_command = [
            sys.executable,
            "-P",
            "-c",
            "import sys, tomotopy; tomotopy.LDAModel.load(sys.argv[1])",
        ]
        timeout = 20 + path.stat().st_size / 2e6
        try:
            subprocess.run([*load_command, path], capture_output=True, check=True, timeout=timeout)
        except subprocess.SubprocessError as error:
            raise TopiclensError(
                f"{path} is not a complete tomotopy LDAModel. Save it again with its `save`."
            ) from error
        return _convert_model(tomotopy.LDAModel.load(str(path)))


def _convert_model(model: Any) -> LdaModel:
    term_weights = np.array(
        [model.get_topic_word_dist(topic) for topic in range(model.k)], np.float64
    )
    return LdaModel(
        list(model.used_vocabs), term_weights.T, model.get_count_by_topics(), model.alpha
    )
