"""`topiclens plugins new`: generates a plugin package from templates."""

import argparse
import re
from pathlib import Path

import attrs
import jinja2

from topiclens import API_VERSION, TopiclensError, printable
from topiclens.toolkit import KINDS, listing

# The README's example command, for the kinds that have no command-line flag.
_USAGE_BY_KIND = {
    "corpus": "topiclens explain {name}:reviews.txt --model MODEL",
    "model": "topiclens explain reviews.csv --model {name}",
    "command": "topiclens {name} reviews.csv",
    "meter": "topiclens explain reviews.csv --model openai:MODEL",
    "table": 'result.table("{name}")',
}
_DEFAULT_USAGE = "topiclens compare reviews.csv --model OLD --model NEW --{key} {name}"


@attrs.frozen(kw_only=True)
class Scaffold:
    """Writes an installable package with a working component, its test and a README."""

    def configure(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("kind", metavar="KIND", choices=KINDS, help=", ".join(KINDS))
        parser.add_argument("name", metavar="NAME", help="in lower case, such as my-topics")
        parser.add_argument("--out", type=Path, metavar="DIR", help="default: topiclens-NAME")

    def run(self, arguments: argparse.Namespace) -> int:
        kind, name = arguments.kind, arguments.name
        if not re.fullmatch(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", name):
            raise TopiclensError(
                f"NAME must be lower-case letters, digits and hyphens, not {name!r}."
            )
        package = "topiclens_" + name.replace("-", "_")
        if package == "topiclens_plugins" or arguments.registry.has_name(kind, name):
            raise TopiclensError(f"The name {name!r} is already in use. Choose another.")
        output_directory = (arguments.out or Path(f"topiclens-{name}")).expanduser()
        files = {
            output_directory / "pyproject.toml": "pyproject.toml",
            output_directory / "README.md": "README.md",
            output_directory / package / "__init__.py": "hooks.py",
            output_directory / package / "component.py": f"{kind}.py",
            output_directory / "tests" / f"test_{package}.py": "test.py",
        }
        if existing_paths := [path for path in files if path.exists()]:
            raise TopiclensError(
                f"{listing(existing_paths)} would be overwritten. Choose another --out."
            )
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            keep_trailing_newline=True,
        )
        values = {
            "kind": kind,
            "name": name,
            "package": package,
            "cls": re.sub("[-_]", "", name.title()) + kind.title(),
            "api": API_VERSION,
            "usage": _USAGE_BY_KIND.get(kind, _DEFAULT_USAGE).format(
                key=KINDS[kind].key.replace("_", "-"), name=name
            ),
        }
        for path, template in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            text = environment.get_template(f"{template}.jinja").render(values)
            path.write_text(text, encoding="utf-8")
        print(printable(f"Wrote {output_directory}. In that directory:"))
        print("  pip install -e .", f"  topiclens plugins check {kind} {name}", sep="\n")
        return 0
