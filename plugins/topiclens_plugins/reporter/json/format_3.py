"""Format 3 of `result.json` has no `kind` or `rest` in its findings. This derives them."""

import re

import attrs

from topiclens import Finding, Result

# By detector, for the findings whose kind is not the default: patterns that match `about`.
_KIND_PATTERNS = {
    "accuracy": {"overall": "overall"},
    "labels": {"label": ".*"},
    "inputs": {"failures": "failures", "truncation": "cut texts"},
    "shortcuts": {"shortcut": "words"},
    "slices": {"topic": "on the topic “.*", "group": "in the group “.*"},
}


def migrate_format_3(result: Result) -> Result:
    """Return `result` with every finding in the current format."""
    return attrs.evolve(
        result,
        findings=tuple(map(_migrate_finding, result.findings)),
        details=tuple(map(_migrate_finding, result.details)),
        candidates=tuple(map(_migrate_finding, result.candidates)),
        checks=tuple(
            attrs.evolve(check, finding=_migrate_finding(check.finding)) for check in result.checks
        ),
    )


def _migrate_finding(finding: Finding) -> Finding:
    sentence, _, rest = finding.sentence.partition(". ")
    patterns = _KIND_PATTERNS.get(finding.detector, {}).items()
    kinds = (kind for kind, pattern in patterns if re.fullmatch(pattern, finding.about, re.DOTALL))
    default = "trait" if finding.members and not finding.words else ""
    return attrs.evolve(finding, sentence=sentence, rest=rest, kind=next(kinds, default))
