"""The statistics of one set of texts: the full sample, or one group of it."""

import attrs

from topiclens.common.jackknife import Interval
from topiclens.interfaces.values import Floats, Ints, Masks


@attrs.frozen(eq=False, kw_only=True)
class Importances:
    """The importance of each topic to each model. Arrays are models by labels by topics.

    `share` is the importance, with a 95% interval from `low` to `high`. `direction` runs from -1,
    all against the label, to 1. `lift` is the share over what the topic would get from a model that
    weighs all words alike. `words` has each word's importance: models by labels by words.
    """

    share: Floats
    low: Floats
    high: Floats
    direction: Floats
    lift: Floats
    words: Floats


@attrs.frozen(eq=False, kw_only=True)
class Differences:
    """Model A minus model B, for each row of `pairs`. Arrays are pairs by labels by topics.

    `difference` is in importance, with its 95% interval, its `p`, and `q`, the corrected p.
    `signed` is the difference in direction. `opposed` is the part of the topic's weight on which
    the two models have opposite signs.

    Two arrays are pairs by labels, to set beside `distance`: `noise` is what sampling alone would
    give, and `retrain_distance` is that between retrains of one model, or NaN without any.
    """

    pairs: Ints
    difference: Floats
    low: Floats
    high: Floats
    p: Floats
    q: Floats
    signed: Interval
    signed_q: Floats
    opposed: Floats
    noise: Floats
    retrain_distance: Floats

    @property
    def distance(self) -> Floats:
        """The L1 distance, pairs by labels."""
        distance: Floats = abs(self.difference).sum(axis=2)
        return distance


@attrs.frozen(eq=False, kw_only=True)
class WordDifferences:
    """Model A minus model B for the commonest and the most different words.

    `words` are vocabulary indices, and the other arrays are pairs by labels by those words.
    The difference is in a word's summed signed values, as a fraction of all absolute values.
    """

    words: Ints
    difference: Interval
    q: Floats


@attrs.frozen(eq=False, kw_only=True)
class Disagreements:
    """For each pair, the fraction of texts predicted differently. NaN for a regression.

    `between_retrains` is the same for retrains of one model, or NaN without any.
    """

    rate: Interval
    between_retrains: Floats


@attrs.frozen(eq=False, kw_only=True)
class Section:
    """The statistics of the full sample, or of one `group`.

    `texts` are the indices of its texts in the sample. Importances are those expected of a sample
    of `size` texts, so that groups of different sizes can be compared.

    `thin` (labels by topics) is true where the evidence is too little to trust the interval.
    `thin_labels` is true for a label whose values lie in too few texts.
    """

    group: str | None
    texts: Ints
    size: int
    thin: Masks
    thin_labels: Masks
    importances: Importances
    differences: Differences
    words: WordDifferences
    disagreements: Disagreements
