"""A loaded ONNX classifier."""

import glob
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import onnxruntime
import torch
import transformers

from topiclens import Fingerprint, Floats, PredictorAttributes, TopiclensError, digest
from topiclens.toolkit import digest_files
from topiclens_plugins.common import checkpoint
from topiclens_plugins.common.device import SLOW_PARAMETER_COUNT
from topiclens_plugins.model.common import identity
from topiclens_plugins.model.common.activation import apply_tensor_activation
from topiclens_plugins.model.huggingface import head
from topiclens_plugins.model.huggingface.encoding import UNLIMITED_LENGTH, TextEncoder
from topiclens_plugins.model.huggingface.predictor import count_positions, resolve_max_length
from topiclens_plugins.model.onnx.engine import OnnxEngine

if TYPE_CHECKING:
    from topiclens_plugins.model.onnx.component import Onnx

_MIN_WEIGHT_BYTES = 4_000_000  # larger than a graph without weights
_PROBE_TEXT = "The food was not bad, but we waited an hour and shares rose after this lovely film."


class OnnxPredictor(PredictorAttributes):
    def __init__(self, file: Path, options: Onnx) -> None:
        directory = _find_config_directory(file)
        with checkpoint.wrap_load_errors(directory):
            config = transformers.AutoConfig.from_pretrained(directory, trust_remote_code=False)
            head.load_cross_encoder_settings(config, directory, None)
        self.tokenizer = checkpoint.load_tokenizer(options.tokenizer or directory)
        self.labels = options.labels or [
            config.id2label[index] for index in range(config.num_labels)
        ]
        self.mask_token = self.tokenizer.mask_token
        self.truncation_side = self.tokenizer.truncation_side
        self._engine = engine = OnnxEngine(file, options.output, self.tokenizer)
        default_activation = engine.graph_activation or head.read_activation(config, options)
        self.activation, self.problem = head.resolve_head(config, default_activation, options)
        if engine.graph_activation and self.activation not in (engine.graph_activation, "none"):
            raise TopiclensError(
                f"The output {engine.output_name!r} of {file} is already a {default_activation}, "
                f"so it cannot give {self.activation} scores. Export the logits, or leave out the "
                "options `activation` and `problem`."
            )
        position_count = min(
            _count_config_positions(config), engine.fixed_length or UNLIMITED_LENGTH
        )
        max_length = resolve_max_length(
            position_count, self.tokenizer.model_max_length, options.max_length
        )
        has_token_types = "token_type_ids" in self._engine.inputs
        self._text_encoder = TextEncoder(self.tokenizer, options, max_length, has_token_types)
        self._engine.enable_batching_if_invariant(self._text_encoder([_PROBE_TEXT])[0])
        # Large weights are stored in external files in the graph's directory.
        files = [file, *sorted(file.parent.glob(f"{glob.escape(file.stem)}*[._]data*"))]
        total_bytes = sum(path.stat().st_size for path in files)
        self.is_slow = total_bytes > 4 * SLOW_PARAMETER_COUNT
        settings = self.activation, max_length, onnxruntime.__version__, self._text_encoder.digest
        self.fingerprint = Fingerprint(
            digest(digest_files(files), identity.digest_tokenizer(self.tokenizer), settings),
            # If the weights are in files of unknown names, only scores identify the model.
            conclusive=self._text_encoder.preprocess is None and total_bytes > _MIN_WEIGHT_BYTES,
        )

    def notes(self, texts: list[str]) -> Iterator[str]:
        if self._engine.is_unbatched:
            yield "was given one text at a time, as its scores depend on the rest of a batch."

    def fits(self, text: str) -> bool:
        return self._text_encoder.fits_max_length(text)

    def predict(self, texts: list[str]) -> Floats:
        logits = self._engine.compute_logits(self._text_encoder(texts)).double()
        activation = "none" if self._engine.graph_activation else self.activation
        return np.asarray(apply_tensor_activation(logits, activation))


def _find_config_directory(file: Path) -> str:
    for directory in file.absolute().parents[:2]:
        if (directory / "config.json").exists():
            return str(directory)
    raise TopiclensError(
        f"There is no config.json for {file} to define its scores. Save the model's "
        "config and tokenizer in its directory."
    )


def _count_config_positions(config: Any) -> int:
    with torch.device("meta"), checkpoint.silence_transformers():
        return count_positions(transformers.AutoModel.from_config(config))
