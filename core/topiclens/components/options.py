"""Strict options, declared once as the fields of an attrs class."""

import math
import numbers
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import attrs
import cattrs

from topiclens.errors import TopiclensError, unknown

_TYPE_DESCRIPTIONS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    Path: "a path",
}


class CommandLineValue(str):
    """A string from the command line. Only such strings are parsed into an option's type."""


def options_of(instance: Any) -> dict[str, Any]:
    """Return the option values of the component `instance`, by name."""
    fields = attrs.fields(type(instance))
    return {field.name: getattr(instance, field.name) for field in fields if field.init}


def get_option_types(cls: type) -> dict[str, Any]:
    hints = get_type_hints(cls)
    return {field.name: hints.get(field.name, Any) for field in attrs.fields(cls) if field.init}


def build_options[T](cls: type[T], values: Mapping[str, Any], owner: str) -> T:
    """Return `cls(**values)`, or raise one error that names `owner` and every invalid value."""
    hints = get_option_types(cls)
    converted, messages = {}, []
    for name, value in values.items():
        if name not in hints:
            messages.append(str(unknown(f"{owner} option", name, hints)))
            continue
        try:
            converted[name] = _CONVERTER.structure(value, hints[name])
        except ValueError, TypeError:
            expected = format_type(hints[name])
            messages.append(f"The {owner} option {name} takes {expected}, not {value!r}.")
    messages += [
        f"The {owner} option {field.name} is required."
        for field in attrs.fields(cls)  # type: ignore[arg-type]
        if field.init and field.default is attrs.NOTHING and field.name not in values
    ]
    if messages:
        raise TopiclensError(" ".join(messages))
    try:
        return cls(**converted)
    except (ValueError, TypeError) as error:
        raise TopiclensError(f"Invalid {owner} option: {error.args[0]}.") from error


def at_least(bound: float) -> Any:
    """Return a validator that rejects numbers below `bound`, and accepts words such as `all`."""

    def check_minimum(_: object, field: attrs.Attribute[Any], value: object) -> None:
        if isinstance(value, numbers.Real) and float(value) < bound:
            raise ValueError(f"{field.name} must be at least {bound}, not {value}")

    return check_minimum


def format_type(hint: Any) -> str:
    """Describe the type `hint` in words, for help and error messages."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Literal:
        return " or ".join(map(repr, arguments))
    if origin is Union:
        return " or ".join(format_type(part) for part in arguments if part is not type(None))
    if origin is tuple:
        return f"a list, each {format_type(arguments[0])}"
    return _TYPE_DESCRIPTIONS.get(hint, "text or an object")


def _convert_instance(value: Any, hint: Any) -> Any:
    if isinstance(value, CommandLineValue):
        value = {"true": True, "false": False}.get(value.lower()) if hint is bool else str(value)
    if hint is not Any and not isinstance(value, get_origin(hint) or hint):
        raise ValueError
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _convert_number(value: Any, hint: Any) -> Any:
    number = hint(value) if isinstance(value, CommandLineValue) else value
    expected_type = numbers.Integral if hint is int else numbers.Real
    is_number = isinstance(number, expected_type) and not isinstance(number, bool)
    if not is_number or not math.isfinite(number):
        raise ValueError
    return hint(number)


def _convert_literal(value: Any, hint: Any) -> Any:
    choices = get_args(hint)
    spellings = tuple(map(str, choices)) if isinstance(value, CommandLineValue) else choices
    return choices[spellings.index(value)]


def _convert_union(value: Any, hint: Any) -> Any:
    for alternative in get_args(hint):
        with suppress(ValueError, TypeError):
            return _CONVERTER.structure(value, alternative)
    raise ValueError


def _convert_tuple(value: Any, hint: Any) -> Any:
    if isinstance(value, CommandLineValue):
        value = [CommandLineValue(part.strip()) for part in value.split(",")]
    items = value if isinstance(value, list | tuple) else [value]
    return tuple(_CONVERTER.structure(item, get_args(hint)[0]) for item in items)


def _has_origin(origin: object, hint: Any) -> bool:
    return get_origin(hint) is origin


# By default cattrs converts 2.9 to 2, and "no" to true. A later hook overrides an earlier one.
_CONVERTER = cattrs.BaseConverter()
_CONVERTER.register_structure_hook_func(lambda _: True, _convert_instance)
_CONVERTER.register_structure_hook_func(partial(_has_origin, Literal), _convert_literal)
_CONVERTER.register_structure_hook_func(partial(_has_origin, tuple), _convert_tuple)
_CONVERTER.register_structure_hook_func(partial(_has_origin, Union), _convert_union)
for _type in (bool, str, bytes):
    _CONVERTER.register_structure_hook(_type, _convert_instance)
_CONVERTER.register_structure_hook(int, _convert_number)
_CONVERTER.register_structure_hook(float, _convert_number)
_CONVERTER.register_structure_hook(Path, lambda value, _: Path(value).expanduser())


def list_option_rows(cls: type) -> Iterator[tuple[str, str, str, str]]:
    """Yield the name, type, default and help text of each option of `cls`."""
    for name, hint in get_option_types(cls).items():
        field = attrs.fields_dict(cls)[name]
        if field.default is attrs.NOTHING:
            default = "required"
        elif field.default is None or field.default == ():
            default = "not set"
        else:
            default = f"default {str(field.default).lower() if hint is bool else field.default}"
        yield name, format_type(hint), default, field.metadata.get("help", "")
