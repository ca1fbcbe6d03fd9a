"""Selection of installed fonts that cover a result's characters, and the style of figures."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from functools import cache

import matplotlib as mpl
from matplotlib import font_manager

from topiclens import printable

_DEFAULT_FAMILY = "DejaVu Sans"


@cache
def _register_new_fonts() -> None:
    """Add the system fonts that matplotlib lacks: it never refreshes its cached font list."""
    registered_paths = {font.fname for font in font_manager.fontManager.ttflist}
    for path in sorted(set(font_manager.findSystemFonts()) - registered_paths):
        with suppress(OSError, RuntimeError):  # unreadable or bitmap-only, which matplotlib skips
            font_manager.fontManager.addfont(path)


def _get_regular_font_paths() -> dict[str, str]:
    """Return the path of each family's regular face.

    Other faces cover different characters, and matplotlib warns when it falls back to one.
    """
    return {
        font.name: font.fname
        for font in font_manager.fontManager.ttflist
        if font.weight in (400, "normal") and font.style == font.stretch == "normal"
    }


@cache
def _read_supported_characters(family: str) -> frozenset[str]:
    font = font_manager.get_font(_get_regular_font_paths().get(family) or _find_font_path(family))
    return frozenset(map(chr, font.get_charmap())) if font.scalable else frozenset()


def _find_font_path(family: str) -> str:
    return str(font_manager.findfont(font_manager.FontProperties(family=[family])))


def select_font_families(texts: Iterable[str]) -> list[str]:
    """Return the default family, then the fewest fallbacks that cover `texts`, by priority."""
    missing_characters, selected_families = (
        set("".join(texts)) - _read_supported_characters(_DEFAULT_FAMILY),
        [_DEFAULT_FAMILY],
    )
    if missing_characters:
        _register_new_fonts()
    # "Last Resort" maps every character to a placeholder glyph.
    candidate_families = sorted(
        family for family in _get_regular_font_paths() if "Resort" not in family
    )
    while missing_characters:
        best_family = max(
            candidate_families,
            key=lambda family: (
                len(missing_characters & _read_supported_characters(family)),
                "Sans" in family,
            ),
        )
        if not missing_characters & _read_supported_characters(best_family):
            break
        missing_characters -= _read_supported_characters(best_family)
        selected_families.append(best_family)
    return selected_families


def apply_figure_style(
    texts: Iterable[str], font: str | None = None
) -> AbstractContextManager[None]:
    """Return a context that styles figures with `font`, or with families that cover `texts`."""
    return mpl.rc_context(
        {
            "font.family": [font] if font else select_font_families(map(printable, texts)),
            "font.size": 8,
            "axes.titlesize": 9,
            "text.parse_math": False,  # dollar signs in user data are literal
            "text.usetex": False,
            "pdf.fonttype": 42,
            "svg.hashsalt": "topiclens",
            "hatch.linewidth": 0.5,
        }
    )


def find_best_font_path(texts: Iterable[str], families: Iterable[str]) -> str:
    """Return the path of the font in `families` that covers the most characters of `texts`."""
    characters = set("".join(texts))
    return _find_font_path(
        max(families, key=lambda family: len(characters & _read_supported_characters(family)))
    )
