"""The Jinja templates of the reporters."""

from collections.abc import Callable
from typing import Any

import jinja2


class Verbatim(str):
    """A string that is already in the output format, and must not be escaped."""


def render_template(name: str, escape: Callable[[str], str] | None = None, **values: Any) -> str:
    """Render the template `name` with `values`, escaped by `escape` or, if None, as HTML."""

    def escape_value(value: object) -> object:
        return escape(str(value)) if escape and not isinstance(value, Verbatim) else value

    # Braces are too common in LaTeX to serve as delimiters.
    delimiters = (
        ("<%", "%>", "<<", ">>", "<#", "#>")
        if ".tex" in name
        else ("{%", "%}", "{{", "}}", "{#", "#}")
    )
    environment = jinja2.Environment(
        *delimiters,
        loader=jinja2.PackageLoader("topiclens_plugins.reporter"),
        autoescape=escape is None,
        finalize=escape_value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.policies["json.dumps_kwargs"] = {
        "separators": (",", ":"),
        "ensure_ascii": False,
        "allow_nan": False,
    }
    environment.filters["verbatim"] = Verbatim
    return environment.get_template(name).render(**values)
