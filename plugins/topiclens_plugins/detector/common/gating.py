"""The option that makes the gate count the findings of an attribution-based detector."""

import attrs

from topiclens import DetectionRequest, Finding, TopiclensError


@attrs.frozen(kw_only=True)
class GateOption:
    fail_above: float | None = attrs.field(
        default=None,
        validator=attrs.validators.optional(attrs.validators.gt(0)),
        metadata={"help": "fail the gate if a finding's effect is significantly above this"},
    )

    def is_gated(self, request: DetectionRequest) -> bool:
        """Return whether `fail_above` is set. Raise if it is, but `request` has no threshold."""
        if self.fail_above is not None and request.threshold is None:
            raise TopiclensError("A detector's fail_above needs a gate. Add --fail-above.")
        return self.fail_above is not None

    def apply_gate_option(self, finding: Finding, request: DetectionRequest) -> Finding:
        """Return `finding` gated at `fail_above`, or excluded from the gate if that is None."""
        return attrs.evolve(finding, is_gated=self.is_gated(request), threshold=self.fail_above)
