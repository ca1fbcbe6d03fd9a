"""An engine that runs the graph of an ONNX classifier."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch

from topiclens import Activation, TopiclensError
from topiclens.toolkit import listing, unknown
from topiclens_plugins.model.huggingface.engines.base import Engine
from topiclens_plugins.model.huggingface.engines.batches import Ids, build_model_inputs

_SUPPORTED_INPUTS = {"input_ids", "attention_mask", "token_type_ids"}
_ACTIVATION_BY_OPERATOR: dict[str, Activation] = {"Softmax": "softmax", "Sigmoid": "sigmoid"}
# Operators that may follow an activation, and preserve its values.
_TRANSPARENT_OPERATORS = frozenset(
    {"Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze"}
    | {"QuantizeLinear", "DequantizeLinear"}
)


class OnnxEngine(Engine):
    """Runs batches of equal-length rows, or single rows if scores depend on the batch.

    Rows are padded only for a graph with a `fixed_length`. `graph_activation` is the activation
    that the graph itself applies to the output `output_name`, if any.
    """

    def __init__(self, file: Path, output_name: str | None, tokenizer: Any) -> None:
        super().__init__(torch.device("cpu"), None)
        session_options = onnxruntime.SessionOptions()
        session_options.intra_op_num_threads, session_options.log_severity_level = (
            torch.get_num_threads(),
            4,
        )
        self._session = onnxruntime.InferenceSession(
            file, session_options, ["CPUExecutionProvider"]
        )
        self.inputs = {value.name: value for value in self._session.get_inputs()}
        if "input_ids" not in self.inputs or self.inputs.keys() - _SUPPORTED_INPUTS:
            raise TopiclensError(
                f"{file} takes {listing(self.inputs)}, not a tokenizer's output. Pass a function "
                "that runs it."
            )
        shape = self.inputs["input_ids"].shape or (None, None)
        batch_size, self.fixed_length = (size if isinstance(size, int) else None for size in shape)
        can_pad = "attention_mask" in self.inputs and tokenizer.pad_token_id is not None
        if batch_size not in (None, 1) or (self.fixed_length and not can_pad):
            raise TopiclensError(
                f"{file} takes only inputs of shape {shape}. Export it with dynamic axes for the "
                "batch and the sequence."
            )
        self._pad_id, self._pads_left = tokenizer.pad_token_id, tokenizer.padding_side == "left"
        self.output_name = _select_output(self._session, output_name, file)
        self.graph_activation = _find_graph_activation(file, self.output_name)
        self.is_unbatched = True

    def enable_batching_if_invariant(self, probe: Ids) -> None:
        """Enable batching if it does not change the logits of rows that are derived from `probe`.

        Dynamic quantisation changes them, because it computes one scale for the batch.
        """
        ids = torch.tensor([probe, probe[::-1], probe[:1] * len(probe)])
        unbatched_logits = torch.cat(list(map(self._run_session, ids.split(1))))
        try:
            self.is_unbatched = not torch.allclose(
                self._run_session(ids), unbatched_logits, rtol=1e-5, atol=1e-5
            )
        except Exception:  # ONNX Runtime's errors have no base class; the batch size may be fixed
            self.is_unbatched = True

    def run_batches(self, sequences: list[Ids]) -> Iterator[torch.Tensor]:
        for length, group in groupby(sequences, key=len):
            batch_size = (
                1
                if self.is_unbatched
                else max(1, self.batch_tokens // (self.fixed_length or length))
            )
            yield from map(self._run_session, torch.tensor(list(group)).split(batch_size))

    def _run_session(self, ids: torch.Tensor) -> torch.Tensor:
        tensors = {"attention_mask": torch.ones_like(ids), "token_type_ids": torch.zeros_like(ids)}
        tensors |= build_model_inputs(ids)
        feed = {}
        for name, value in self.inputs.items():
            array = tensors[name].numpy().astype(np.int32 if "int32" in value.type else np.int64)
            feed[name] = self._pad_rows(array, self._pad_id if name == "input_ids" else 0)
        (logits,) = self._session.run([self.output_name], feed)
        if logits.ndim != 2:
            raise TopiclensError(
                f"The ONNX output {self.output_name!r} has shape {logits.shape}, not a row of "
                "scores for each text."
            )
        return torch.from_numpy(logits).float()

    def _pad_rows(self, array: Any, pad_value: int) -> Any:
        if not self.fixed_length:
            return array
        width = self.fixed_length - array.shape[1]
        widths = (0, 0), (width, 0) if self._pads_left else (0, width)
        return np.pad(array, widths, constant_values=pad_value)


def _select_output(session: Any, requested_name: str | None, file: Path) -> str:
    """Return `requested_name`, else `logits`, else the only floating-point output of `session`."""
    outputs = session.get_outputs()
    names: list[str] = [
        output.name
        for output in outputs
        if output.type.startswith(("tensor(float", "tensor(double"))
    ]
    if requested_name is not None and requested_name not in names:
        raise unknown("ONNX output", requested_name, names)
    if requested_name or "logits" in names:
        return requested_name or "logits"
    if len(names) != 1:
        raise TopiclensError(
            f"{file} has no output named 'logits', and its numeric outputs are {listing(names)}. "
            "Name the one with the scores: --set model.output=NAME."
        )
    return names[0]


def _find_graph_activation(file: Path, output_name: str) -> Activation | None:
    graph = onnx.load(file, load_external_data=False).graph
    producers = {name: node for node in graph.node for name in node.output}
    node = producers.get(output_name)
    while node and node.op_type in _TRANSPARENT_OPERATORS:
        node = producers.get(node.input[0])
    return _ACTIVATION_BY_OPERATOR.get(node.op_type.removeprefix("QLinear")) if node else None
