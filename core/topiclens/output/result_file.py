"""`result.json`: a complete, versioned result that loads without any model."""

import base64
import json
import typing
import zlib
from pathlib import Path
from typing import Any

import attrs
import cattrs
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from topiclens.common.files import read_text
from topiclens.components.kinds import FILE_REPORTER
from topiclens.errors import TopiclensError, blame
from topiclens.output.migration import complete_result
from topiclens.stages.result.result import Result
from topiclens.stages.result.services import ResultServices
from topiclens.stages.topic_statistics.analysis import Analysis

RESULT_VERSION = 4
_UNSAVED_FIELDS = "analysis", "activations", "_services"
_SAMPLE_BYTES = 1 << 16
_SPARSE_PARTS = ("data", "indices", "indptr")


def _pack_array(array: NDArray[Any]) -> dict[str, Any]:
    raw = memoryview(array.tobytes())
    # Word values are nearly random bits: compressing them is slow and saves little.
    sample = raw[len(raw) // 2 :][:_SAMPLE_BYTES]
    level = int(len(zlib.compress(sample, level=1)) < 0.85 * len(sample))
    data = base64.b64encode(zlib.compress(raw, level)).decode()
    return {"dtype": array.dtype.str, "shape": array.shape, "data": data}


def _unpack_array(packed: dict[str, Any], _: object = None) -> NDArray[Any]:
    data = zlib.decompress(base64.b64decode(packed["data"]))
    return np.frombuffer(data, packed["dtype"]).reshape(packed["shape"]).copy()


def _is_array(hint: Any) -> bool:
    return typing.get_origin(hint) in (np.ndarray, NDArray)


_converter = cattrs.Converter()
_converter.register_structure_hook(ResultServices, lambda *_: ResultServices())
_converter.register_unstructure_hook_func(_is_array, _pack_array)
_converter.register_structure_hook_func(_is_array, _unpack_array)
_converter.register_unstructure_hook(
    csr_array, lambda m: {"shape": m.shape} | {p: _pack_array(getattr(m, p)) for p in _SPARSE_PARTS}
)
_converter.register_structure_hook(
    csr_array,
    lambda m, _: csr_array(tuple(_unpack_array(m[p]) for p in _SPARSE_PARTS), tuple(m["shape"])),
)


def result_document(result: Result) -> dict[str, Any]:
    """Return `result` as JSON values. The fields of its analysis are keys beside its own."""
    fields = (*attrs.fields(Analysis), *attrs.fields(Result))
    types = {field.name: field.type for field in fields if field.name not in _UNSAVED_FIELDS}
    values = {name: _converter.unstructure(getattr(result, name), types[name]) for name in types}
    return {"format": RESULT_VERSION, "result": values}


def load_result(path: str | Path) -> Result:
    """Read the `result.json` at `path`, migrating it from any released format."""
    with blame(f"Reading {path} as a topiclens result"):
        document = json.loads(read_text(path))
        if (version := document["format"]) > RESULT_VERSION:
            raise TopiclensError(f"{path} has format {version}. Upgrade topiclens to read it.")
        if version not in range(2, RESULT_VERSION + 1):
            raise TopiclensError(f"{path} has the unknown format {version}.")
        stored = document["result"]
        result = _structure_result(stored | {"checks": []} if version == 2 else stored)
        if version == RESULT_VERSION:
            return result
        # The reporter that wrote the file has the wording of its findings.
        services = ResultServices()
        reporter = services.resolve_component("reporter", FILE_REPORTER).instance
        result = reporter.migrate_result(result, version, stored, _unpack_array)
        return complete_result(result, services.registry)


def _structure_result(stored: dict[str, Any]) -> Result:
    analysis = _converter.structure(stored, Analysis)
    activations = {model.name: model.activation for model in analysis.models}
    derived = {"activations": activations, "analysis": None, "scored": None}
    result = _converter.structure(stored | derived, Result)
    attributed = analysis if analysis.sections else None
    return attrs.evolve(result, scored=analysis.scored, analysis=attributed)
