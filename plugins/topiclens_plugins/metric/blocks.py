"""Jackknife replicates of sums, means and fractions over the scored texts."""

from collections.abc import Iterator

import numpy as np

from topiclens import Floats, Masks, Measurement, Scored
from topiclens.toolkit import jackknife


class BlockSums:
    """Sums over the texts of `scored`, with related texts in one block."""

    def __init__(self, scored: Scored) -> None:
        self.blocks = jackknife.assign_blocks(scored.clusters)

    def compute_sum(self, values: Floats | Masks) -> Floats:
        """Return the replicates of the sum of `values`, which has one value for each text."""
        return jackknife.from_sums(jackknife.sum_by(self.blocks, values.astype(float)))

    def compute_mean(self, values: Floats) -> Floats:
        """Return the replicates of the mean of the `values` that are not NaN."""
        total, count = self.compute_sum(np.nan_to_num(values)), self.compute_sum(~np.isnan(values))
        return jackknife.ratio(total, count)

    def measure_fraction(
        self, is_counted: Masks, text_mask: Masks | None = None, label_index: int | None = None
    ) -> Iterator[Measurement]:
        """Yield the fraction of `is_counted` within `text_mask`, unless that selects no text."""
        text_mask = np.ones(len(self.blocks), bool) if text_mask is None else text_mask
        if text_mask.any():
            sums = self.compute_sum(is_counted & text_mask), self.compute_sum(text_mask)
            yield Measurement(jackknife.ratio(*sums), label_index, int(text_mask.sum()))
