"""The built-in components. They use only the public API, as a third party's would."""

from pathlib import Path

from topiclens import catalogue

_HERE = Path(__file__).parent
# A wheel carries the catalogue in this package; an editable install reads the repository's.
_PACKAGED = _HERE / "registry.toml"
builtins = catalogue(_PACKAGED if _PACKAGED.exists() else _HERE.parents[1] / "registry.toml")
