"""LDA by MALLET, the program that the paper used."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import attrs

from topiclens import Tokens, TopiclensError, progress
from topiclens_plugins.topics.lda.base import Lda, LdaModel, iterate_word_lists
from topiclens_plugins.topics.lda.mallet_files import read_mallet

_ITERATION_PATTERN = re.compile(r"<(\d+)> LL/token")


@attrs.frozen(kw_only=True)
class Mallet(Lda):
    """Runs MALLET with the paper's settings, or reads its output with no Java.

    It reads state, word-topic-counts and topic-word-weights files.
    """

    program: str = attrs.field(
        default="mallet", metadata={"help": "MALLET's launcher: a name on PATH, or a path"}
    )

    def get_version(self) -> str:
        return self._find_launcher()

    def read_model(self, path: Path) -> LdaModel:
        return read_mallet(path, self.beta)

    def train_model(self, documents: Tokens, seed: int, beta: float) -> LdaModel:
        # Words are passed as ids, so that MALLET's tokenizer can neither drop nor split one.
        word_ids = list(map(str, range(len(documents.vocabulary))))
        with tempfile.TemporaryDirectory() as working_directory:
            lines = (
                f"{index} - {' '.join(words)}\n"
                for index, words in enumerate(iterate_word_lists(documents, word_ids))
            )
            Path(working_directory, "texts").write_text("".join(lines), encoding="ascii")
            self._run_command(
                working_directory,
                "import-file --input texts --output data --keep-sequence --token-regex [0-9]+",
            )
            self._run_command(
                working_directory,
                f"train-topics --input data --num-topics {self.count} --alpha {self.alpha} --beta "
                f"{beta} --num-iterations {self.iterations} --optimize-interval 0 "
                "--show-topics-interval 0 "
                # MALLET replaces a seed of 0 with the system time.
                f"--random-seed {seed or 2**31 - 1} --output-state state.gz",
            )
            model = read_mallet(Path(working_directory, "state.gz"), None)
        return attrs.evolve(model, terms=[documents.vocabulary[int(term)] for term in model.terms])

    def _find_launcher(self) -> str:
        launcher = shutil.which(os.path.expanduser(self.program))
        if launcher is None:
            raise TopiclensError(
                f"MALLET was not found as {self.program!r}. Install it (conda-forge has `mallet`), "
                "give its path with --set topics.program=PATH, or use --topics lda."
            )
        return os.path.abspath(launcher)

    def _run_command(self, working_directory: str, arguments: str) -> None:
        launcher = self._find_launcher()
        # A conda environment installs Java in the launcher's directory.
        search_path = os.pathsep.join([os.environ.get("PATH", ""), os.path.dirname(launcher)])
        output_lines = []
        with (
            progress("Fitting topics", self.iterations) as progress_bar,
            subprocess.Popen(
                [launcher, *arguments.split()],
                cwd=working_directory,
                env=os.environ | {"PATH": search_path},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
            ) as process,
        ):
            for line in process.stdout or ():
                if match := _ITERATION_PATTERN.match(line):
                    progress_bar.update(int(match[1]) - progress_bar.n)
                elif not line.startswith("\tat "):
                    output_lines.append(line.strip())
        if process.returncode:
            raise TopiclensError(
                f"MALLET's {arguments.split()[0]} failed: {' '.join(output_lines[-4:])}"
            )
