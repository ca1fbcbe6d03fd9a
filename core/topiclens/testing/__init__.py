"""The conformance kit: small named checks that every component should pass, offline and quickly."""

from topiclens.testing.material import AWKWARD, LABELS, TEXTS, WEIGHTS, Example, LinearModel
from topiclens.testing.running import CHECKS, parametrize_with_checks, run_checks

__all__ = [
    "AWKWARD",
    "CHECKS",
    "LABELS",
    "TEXTS",
    "WEIGHTS",
    "Example",
    "LinearModel",
    "parametrize_with_checks",
    "run_checks",
]
