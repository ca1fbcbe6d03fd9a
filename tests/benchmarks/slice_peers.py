"""Two baselines for finding the words behind a change. Each returns its best score and words."""

import numpy as np
import pandas as pd
from scipy import special
from sklearn.feature_extraction.text import CountVectorizer

from topiclens import word_keys

MIN_TEXTS, MAX_WORDS = 10, 1500


def build_inputs(result, strings):
    """Return word occurrences in `strings`, and per-label logit differences in both directions."""
    vectorizer = CountVectorizer(
        analyzer=word_keys, binary=True, min_df=MIN_TEXTS, max_features=MAX_WORDS
    )
    occurrences = vectorizer.fit_transform(strings).toarray().astype(bool)
    old, new = (special.logit(model.scores.clip(1e-6, 1 - 1e-6)) for model in result.scored.models)
    differences = (new - old).T
    differences = differences if len(differences) == 2 else [*differences, *-differences]
    return pd.DataFrame(occurrences, columns=vectorizer.get_feature_names_out()), differences


def scan_words(occurrences, differences):
    """Return the top z-score of a word's mean in `differences` against all texts, and that word."""
    counts = occurrences.sum().to_numpy()
    z_scores = np.array(
        [
            (difference - difference.mean())
            @ occurrences.to_numpy()
            / np.sqrt(counts)
            / difference.std()
            for difference in differences
        ]
    )
    return z_scores.max(), [occurrences.columns[z_scores.max(axis=0).argmax()]]


def search_subgroups(occurrences, differences):
    """Run pysubgroup's beam search for one or two words of `occurrences` that predict
    `differences`.
    """
    import pysubgroup as ps

    selectors, candidates = [ps.EqualitySelector(word, True) for word in occurrences], []
    for difference in differences:
        task = ps.SubgroupDiscoveryTask(
            occurrences.assign(**{"the gap": (difference - difference.mean()) / difference.std()}),
            ps.NumericTarget("the gap"),
            selectors,
            ps.StandardQFNumeric(0.5),
            result_set_size=1,
            depth=2,
        )
        quality, description = ps.BeamSearch(beam_width=3).execute(task).to_descriptions()[0][:2]
        candidates.append(
            (quality, [selector.attribute_name for selector in description.selectors])
        )
    return max(candidates)
