"""A transformers classifier that was exported to ONNX."""

from pathlib import Path

import attrs

from topiclens import Predictor, TopiclensError
from topiclens.toolkit import existing_file, listing
from topiclens_plugins.model.common.options import ModelOptions, import_extra


@attrs.frozen(kw_only=True)
class Onnx(ModelOptions):
    """Run by ONNX Runtime on the CPU. Its config and tokenizer are in its directory or parent."""

    source: Path = attrs.field(metadata={"help": "an .onnx file, or a directory that contains one"})
    output: str | None = attrs.field(
        default=None, metadata={"help": "the graph's output with the scores; by default `logits`"}
    )

    def load(self, device: str) -> Predictor:
        import_extra("onnxruntime", "onnx")
        import_extra("onnx", "onnx")
        from topiclens_plugins.model.onnx.predictor import OnnxPredictor

        return OnnxPredictor(self._find_model_file(), self)

    def _find_model_file(self) -> Path:
        if not self.source.is_dir():
            return existing_file(self.source)
        files = sorted([*self.source.glob("*.onnx"), *self.source.glob("onnx/*.onnx")])
        if len(files) != 1:
            description = listing(str(file) for file in files) if files else "no .onnx file"
            raise TopiclensError(
                f"The directory {self.source} contains {description}. Name one file."
            )
        return files[0]
