"""LIWC `.dic` files: categories between two `%` lines, then terms with their category numbers."""

import re

from topiclens.toolkit import listing
from topiclens_plugins.topics.common.entries import Entries, Entry, build_parse_error

# A number, `<of>131/125` (before "of") or `(02 134)125/464` (after a word of these categories).
_CODE = r"(?:<(?P<next>[^<>]+)>|(?P<previous>\([\d ]+\)))?\s*(?P<then>\d+)(?:/(?P<otherwise>\d+))?"
_CODE_PATTERN = re.compile(rf"\s*{_CODE}[\s,]*")
_FIRST_CODE_PATTERN = re.compile(r"\s(?=\d|<\w+>\d|\([\d ]+\)\d)")
_CATEGORY_PATTERN = re.compile(r"(\s*)(?:(\d+)(?:\s+|$))?(.*)")


def parse_dic(text: str, source: object) -> Entries:
    lines = list(enumerate((line.rstrip() for line in text.split("\n")), 1))
    separator_lines = [line_number for line_number, line in lines if line.strip() == "%"][:2]
    if len(separator_lines) < 2:
        raise build_parse_error(
            source,
            separator_lines[0] if separator_lines else 1,
            "the categories must be between two lines of %",
        )
    names, parents = _parse_categories(lines[separator_lines[0] : separator_lines[1] - 1], source)
    entries, undeclared_codes, simplified_terms = [], [], []
    for line_number, line in lines[separator_lines[1] :]:
        if not line:
            continue
        term, codes = _split_entry(line.strip())
        matches = list(_CODE_PATTERN.finditer(codes))
        if not matches or "".join(match[0] for match in matches) != codes:
            raise build_parse_error(
                source, line_number, f"{line[:60]!r} should be a term, a tab, and category numbers"
            )
        for form, code in _expand_codes(term, matches):
            if int(code) in names:
                entries.append(Entry(form, names[int(code)], 1, line_number))
            else:
                undeclared_codes.append(f"{code} on line {line_number}")
        if any(match["previous"] for match in matches):
            simplified_terms.append(term)
    notes = {
        "These lexicon codes name no category, and were left out": undeclared_codes,
        "Codes that depend on the previous word took their default, for": simplified_terms,
    }
    return Entries(
        entries,
        parents,
        "a LIWC dictionary",
        tuple(f"{note}: {listing(cases)}." for note, cases in notes.items() if cases),
    )


def _split_entry(line: str) -> tuple[str, str]:
    """Split `line` at its first tab, as a phrase may contain a number, else at its first code."""
    term, *codes = (
        line.split("\t", 1) if "\t" in line else _FIRST_CODE_PATTERN.split(line, maxsplit=1)
    )
    return term.strip(), "".join(codes)


def _expand_codes(term: str, codes: list[re.Match[str]]) -> list[tuple[str, str]]:
    """Return (term, code) pairs for `term`, and for a phrase with each next word in `codes`."""
    coded_terms = []
    for next_word in dict.fromkeys([None, *(code["next"] for code in codes)]):
        for code in codes:
            applies = not code["previous"] and code["next"] in (None, next_word)
            selected_code = code["then"] if applies else code["otherwise"]
            if selected_code:
                coded_terms.append((f"{term} {next_word}" if next_word else term, selected_code))
    return coded_terms


def _parse_categories(
    lines: list[tuple[int, str]], source: object
) -> tuple[dict[int, str], dict[str, str | None]]:
    names: dict[int, str] = {}
    parents: dict[str, str | None] = {}
    ancestors: list[tuple[int, str]] = []
    for line_number, line in lines:
        if not line or not (match := _CATEGORY_PATTERN.fullmatch(line)):
            continue
        indent, code, name = len(match[1].expandtabs()), match[2], " ".join(match[3].split())
        if not name or (code and names.setdefault(int(code), name) != name):
            raise build_parse_error(source, line_number, f"category {code} needs exactly one name")
        ancestors = [ancestor for ancestor in ancestors if ancestor[0] < indent]
        parents.setdefault(name, ancestors[-1][1] if ancestors else None)
        ancestors.append((indent, name))
    return names, parents
