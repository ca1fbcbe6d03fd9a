"""A BP-sLDA model, to explain or to compare with others."""

from typing import Any

import attrs
import xxhash

from topiclens import Activation, Fingerprint, Floats, TopiclensError, digest
from topiclens_plugins.bpslda import SavedModel
from topiclens_plugins.common.device import resolve_device
from topiclens_plugins.model.common.activation import resolve_activation
from topiclens_plugins.model.common.options import ModelOptions
from topiclens_plugins.model.function import FunctionPredictor


@attrs.frozen(kw_only=True)
class Bpslda(ModelOptions):
    """A model from `topiclens bpslda train`."""

    source: Any = attrs.field(metadata={"help": "its file, or a live SavedModel"})

    def load(self, device: str) -> BpsldaPredictor:
        return BpsldaPredictor(SavedModel.load_text_model(self.source), self, device)


class BpsldaPredictor(FunctionPredictor):
    def __init__(self, saved: SavedModel, options: Bpslda, device: str) -> None:
        if saved.task == "unsupervised":
            raise TopiclensError(
                "An unsupervised BP-sLDA model predicts nothing. Pass it as --topics."
            )
        self.saved, self.device, self.options = saved, resolve_device(device), options
        network = saved.network
        default_activation: Activation = "softmax" if saved.task == "classification" else "none"
        parameter_digest = xxhash.xxh3_128(
            network.phi.tobytes() + network.weights.tobytes()
        ).hexdigest()
        super().__init__(
            self._compute_outputs,
            options,
            labels=saved.labels,
            activation=resolve_activation(options.activation, default_activation),
            problem="single-label" if saved.task == "classification" else "regression",
            fingerprint=Fingerprint(
                digest(parameter_digest, network.alpha, network.layers, saved.terms.vocabulary),
                conclusive=True,
            ),
            batch_size=8192,
        )

    def _compute_outputs(self, texts: list[str]) -> Floats:
        network = self.saved.network
        thetas = network.infer_thetas(self.saved.terms.count_texts(texts), self.device)
        outputs: Floats = thetas @ network.weights.T
        return outputs
