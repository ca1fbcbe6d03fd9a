"""Options and loading functions that the built-in models share."""

import importlib
import inspect
from collections.abc import Callable
from functools import update_wrapper
from pathlib import Path
from types import CodeType
from typing import Any, Literal

import attrs

from topiclens import Activation, Problem, Text, TopiclensError, digest
from topiclens.toolkit import (
    at_least,
    digest_files,
    existing_file,
    import_file,
    importing_from,
    unknown,
)


@attrs.frozen(kw_only=True)
class ModelOptions:
    labels: tuple[str, ...] = attrs.field(
        default=(), metadata={"help": "a name for each score, in the model's output order"}
    )
    activation: Activation | Literal["auto"] = attrs.field(
        default="auto",
        metadata={"help": "softmax or sigmoid for probabilities; logit or none for raw output"},
    )
    problem: Problem | Literal["auto"] = attrs.field(
        default="auto",
        metadata={"help": "whether it predicts its highest label, each likely label, or numbers"},
    )
    tokenizer: Any = attrs.field(
        default=None,
        metadata={"help": "a Hugging Face tokenizer: hub id, directory or live object"},
    )
    max_length: int | None = attrs.field(
        default=None,
        validator=at_least(1),
        metadata={"help": "the maximum number of tokens (words, for a model with no tokenizer)"},
    )
    preprocess: Any = attrs.field(
        default=None,
        metadata={"help": "a function from text to text, or file.py:function; runs after deletion"},
    )


def load_function(source: Any) -> Callable[..., Any]:
    """Return `source` if it is callable, else import the function that `file.py:function` names."""
    function = source
    if isinstance(source, str):
        path, _, name = source.rpartition(":")
        if not path.endswith(".py"):
            raise TopiclensError(f"Name the function as well as the file: {source}:FUNCTION.")
        module = vars(import_file(path))
        if name not in module:
            names = [key for key, value in module.items() if callable(value)]
            raise unknown(f"function in {path}:", name, names)
        function = module[name]
    if not callable(function):
        raise TopiclensError(
            f"The {type(function).__name__} is not a model. Pass a function that scores a list of "
            "texts, a Hugging Face model or a scikit-learn pipeline."
        )
    return wrap_with_import_path(function, path) if isinstance(source, str) else function


def load_preprocess(options: ModelOptions) -> Callable[[str], str] | None:
    """Return `options.preprocess` as a function that applies to each field of a pair separately."""
    if options.preprocess is None:
        return None
    function = load_function(options.preprocess)

    def preprocess_fields(text: str) -> str:
        first, *second = map(function, Text.split_fields(text))
        return Text.pair(first, *second).string if second else first

    return update_wrapper(preprocess_fields, function, assigned=(), updated=())


def import_extra(module_name: str, extra_name: str) -> Any:
    """Import `module_name`. If it is missing, raise an error that names the extra `extra_name`."""
    try:
        return importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise TopiclensError(
            f"This model needs {error.name}, from the extra {extra_name!r}. In topiclens's "
            f'directory, run pip install ".[{extra_name}]".'
        ) from error


def wrap_with_import_path(function: Callable[..., Any], file: str) -> Callable[..., Any]:
    """Return `function`, wrapped so that each call can import from the directory of `file`."""
    directory = existing_file(file).resolve().parent

    def call_function(*arguments: Any) -> Any:
        with importing_from(directory):
            return function(*arguments)

    return update_wrapper(call_function, function, assigned=("labels", "version"), updated=())


def digest_function(source: Any, function: Callable[..., Any] | None) -> str:
    """Return a digest of the code of `function`, and of its file if `source` names one."""
    if function is None:
        return ""
    files = [Path(source.rpartition(":")[0])] if isinstance(source, str) else []
    function = inspect.unwrap(function)
    target = inspect.unwrap(getattr(function, "func", function))
    code = getattr(target, "__code__", None) or getattr(type(target).__call__, "__code__", None)
    name = getattr(target, "__qualname__", type(target).__qualname__)
    return digest(name, digest_files(files), _describe_code(code))


def _describe_code(value: object) -> object:
    if isinstance(value, CodeType):
        return (
            value.co_code,
            value.co_names,
            [_describe_code(constant) for constant in value.co_consts],
        )
    return sorted(map(repr, value)) if isinstance(value, frozenset) else value
