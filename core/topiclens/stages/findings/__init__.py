"""The detectors' findings, corrected for multiple tests, and the gate's verdict."""
