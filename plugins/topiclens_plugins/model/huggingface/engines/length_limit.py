"""The maximum sequence length at which a packed engine reproduces the reference logits."""

from collections.abc import Callable

import numpy as np
import torch

from topiclens_plugins.model.huggingface.engines.batches import Ids

ComputeLogits = Callable[[list[Ids]], torch.Tensor]
_RELATIVE_TOLERANCE = 1e-4  # of the largest logit


class LengthLimit:
    """Compares `packed` with `reference` at each power of two, as longer sequences are requested.

    A model's computation may depend on the length, as with a sliding window, chunked attention or
    rescaled rotary positions. `packed` computes its sequences as one batch. Test sequences are
    drawn from the tokens of `probe`, and exceed `max_length` only if a requested length does.
    """

    def __init__(
        self, packed: ComputeLogits, reference: ComputeLogits, probe: Ids, max_length: int
    ) -> None:
        self._packed, self._reference = packed, reference
        self._probe, self._max_length = probe, max_length
        self.verified_length, self.is_reached = 0, False

    def verify_length(self, length: int) -> int:
        """Return `verified_length`, after trying to raise it to at least `length` tokens."""
        if length > self.verified_length and not self.is_reached:
            powers = [1 << exponent for exponent in range(1, (length - 1).bit_length() + 1)]
            lengths = [*powers[:-1], max(2, length, min(max(powers, default=2), self._max_length))]
            sequences = list(map(self._draw_sequence, lengths))
            expected = self._reference(sequences)
            while sequences and not self._matches_reference(sequences, expected[: len(sequences)]):
                sequences.pop()
                self.is_reached = True
            self.verified_length = max(map(len, sequences), default=0)
        return self.verified_length

    def _draw_sequence(self, length: int) -> Ids:
        middle = np.random.default_rng(length).choice(self._probe[1:-1], length - 2)
        return self._probe[0], *middle.tolist(), self._probe[-1]

    def _matches_reference(self, sequences: list[Ids], expected: torch.Tensor) -> bool:
        error = (self._packed(sequences) - expected).abs().max()
        return bool(error <= _RELATIVE_TOLERANCE * expected.abs().max() + 1e-7)
