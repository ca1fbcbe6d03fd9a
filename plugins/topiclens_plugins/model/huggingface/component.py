"""Hugging Face sequence classifiers. Slow imports are deferred until `load`."""

import os
import platform
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

import attrs

from topiclens import Predictor, digest
from topiclens.toolkit import at_least, digest_files
from topiclens_plugins.model.common.options import ModelOptions

_ADAPTER_CONFIG = "adapter_config.json"


@attrs.frozen(kw_only=True)
class CheckpointOptions(ModelOptions):
    """The options of every model that transformers runs."""

    source: Any = attrs.field(metadata={"help": "a hub id or a directory"})
    revision: str | None = attrs.field(default=None, metadata={"help": "a hub branch or commit"})
    trust_remote_code: bool = attrs.field(
        default=False, metadata={"help": "let the checkpoint run its own code"}
    )
    truncation_side: Literal["auto", "left", "right"] = attrs.field(
        default="auto",
        metadata={"help": "the side of a long text that is truncated; auto follows the tokenizer"},
    )
    precision: Literal["auto", "float32", "bfloat16", "float16"] = attrs.field(
        default="auto",
        metadata={
            "help": "of matrix products; auto reduces it if the hardware and the model allow"
        },
    )
    batch_tokens: int | None = attrs.field(
        default=None,
        validator=at_least(1),
        metadata={
            "help": "tokens in a batch; by default 2,048 on a CPU and 65,536 on a GPU",
            "affects_scores": False,
        },
    )

    def stamp(self, device: str) -> str | None:
        sources = [(self.source, self.revision, "config.json")]
        if self.tokenizer:
            sources.append((self.tokenizer, None, "tokenizer.json"))
        if self.preprocess is not None or not all(isinstance(source[0], str) for source in sources):
            return None
        content_digests = [digest_checkpoint(*source) for source in sources]
        versions = [metadata.version(name) for name in ("torch", "transformers", "tokenizers")]
        # The precision that `auto` selects depends on the hardware.
        hardware = platform.node(), device, os.environ.get("CUDA_VISIBLE_DEVICES")
        return digest(content_digests, versions, hardware) if all(content_digests) else None


@attrs.frozen(kw_only=True)
class HuggingFace(CheckpointOptions):
    """A transformers sequence classifier or PEFT adapter: encoder or causal, with any head.

    A live model is copied, so the original is not modified.
    """

    source: Any = attrs.field(
        metadata={
            "help": "a hub id, directory, live model, pipeline, CrossEncoder or (model, tokenizer)"
        }
    )

    def load(self, device: str) -> Predictor:
        from topiclens_plugins.model.huggingface import predictor

        return predictor.load_predictor(self, device)


def digest_checkpoint(source: str, revision: str | None, required_file: str) -> str | None:
    """Return the digest of the directory `source`, or the commit of a hub id at `revision`.

    Return None if the hub lacks `required_file`, and for an adapter, whose base model is separate.
    """
    if os.path.isdir(source):
        files = sorted(path for path in Path(source).iterdir() if path.is_file())
        names = [path.name for path in files]
        return None if _ADAPTER_CONFIG in names else digest(names, digest_files(files))
    from huggingface_hub import hf_hub_download

    try:
        snapshot = Path(hf_hub_download(source, required_file, revision=revision)).parent
    except OSError, ValueError:  # `load` reports the error
        return None
    return None if (snapshot / _ADAPTER_CONFIG).exists() else snapshot.name
