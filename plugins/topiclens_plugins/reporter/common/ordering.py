"""Orders and deduplicates findings by model pair, and orders views by relevance."""

import attrs
import numpy as np

from topiclens import Finding, Result, View
from topiclens.toolkit import metrics


@attrs.define(eq=False)
class NumberedFinding:
    """A finding, its `number` in the reports, and its lower-ranked `duplicates`."""

    finding: Finding
    number: int = 0
    duplicates: list[Finding] = attrs.field(factory=list)

    def represents(self, finding_id: str) -> bool:
        """Return whether this entry's headline also states the finding with `finding_id`.

        Among `duplicates`, only a shortcut with the same `leans` qualifies: the other findings
        have statistics of their own in their sentences.
        """
        return self.finding.id == finding_id or any(
            duplicate.id == finding_id
            and (duplicate.reason, duplicate.leans) == ("shortcut", self.finding.leans)
            for duplicate in self.duplicates
        )


@attrs.frozen(eq=False)
class PairFindings:
    """The findings of one model pair, or of the only model if `pair` is None.

    `cross_references` are findings that apply to this pair but are listed under another.
    """

    pair: int | None
    findings: list[NumberedFinding] = attrs.field(factory=list)
    cross_references: list[NumberedFinding] = attrs.field(factory=list)


def group_findings_by_pair(result: Result) -> list[PairFindings]:
    """Group, deduplicate and number the findings of `result`.

    Pairs that include the first model come first, by descending regression.
    """
    groups = [PairFindings(pair) for pair in _sort_pairs(result)] or [PairFindings(None)]
    listed_findings: list[NumberedFinding] = []
    for group in groups:
        has_baseline = group.pair is None or result.pairs[group.pair][0] == 0
        for finding in result.findings:
            if finding.pair != group.pair and not (finding.pair is None and group is groups[0]):
                continue
            candidates = group.findings if has_baseline else [*group.findings, *listed_findings]
            original = next(
                (
                    candidate
                    for candidate in candidates
                    if _is_duplicate(result, finding, candidate.finding)
                ),
                None,
            )
            if original is None:
                group.findings.append(NumberedFinding(finding))
            elif original in group.findings:
                original.duplicates.append(finding)
            elif original not in group.cross_references:
                group.cross_references.append(original)
        listed_findings += group.findings
    # Findings with a label come from attribution. Number them last, so previewed numbers persist.
    for number, numbered in enumerate(
        sorted(listed_findings, key=lambda numbered: numbered.finding.label is not None), 1
    ):
        numbered.number = number
    return groups


def _sort_pairs(result: Result) -> list[int]:
    def get_sort_key(pair: int) -> tuple[bool, bool, float]:
        index_a, index_b = result.pairs[pair]
        has_findings = any(finding.pair == pair and finding.is_gated for finding in result.findings)
        if not (scored := result.scored):
            return index_a > 0, not has_findings, 0
        losses = (
            metrics.lost(scored, index_a, index_b)
            if scored.labelled.any()
            else scored.changed(index_a, index_b)
        )
        return index_a > 0, not has_findings, -float(losses.mean())

    return sorted(range(len(result.pairs)), key=get_sort_key)


def _is_duplicate(result: Result, later: Finding, earlier: Finding) -> bool:
    if (later.detector, later.topic) != (earlier.detector, earlier.topic):
        return False
    if earlier.section not in (0, later.section):
        return False
    if later.members and later.pair == earlier.pair:
        return bool(later.words) and set(later.words) <= set(earlier.words)
    if not (later.words and earlier.words):
        return bool(later.members) and _has_same_members(result, later, earlier)
    shared_words = set(later.words) & set(earlier.words)
    return 2 * len(shared_words) >= min(len(later.words), len(earlier.words))


def _has_same_members(result: Result, later: Finding, earlier: Finding) -> bool:
    """Return whether `later` and `earlier` have equal members, ignoring texts that failed."""
    differing_rows = set(later.members) ^ set(earlier.members)
    if scored := result.scored:
        for model in scored.models:
            differing_rows -= set(scored.rows[model.failed].tolist())
    return not differing_rows


def sort_views(result: Result, views: list[View], pairs: list[int | None]) -> list[View]:
    """Sort `views` by section (the full sample first), label relevance, then order in `pairs`."""
    label_ranks = {pair: np.argsort(_rank_labels(result, pair)) for pair in pairs}
    return sorted(
        views,
        key=lambda view: (view.section, label_ranks[view.pair][view.label], pairs.index(view.pair)),
    )


def _rank_labels(result: Result, pair: int | None) -> list[int]:
    """Return label indices by descending finding rank, change count and frequency for `pair`."""
    label_count = len(result.labels)
    finding_ranks, change_counts, prediction_counts = np.zeros((3, label_count))
    for finding in result.findings:
        if finding.pair == pair and finding.label is not None:
            finding_ranks[finding.label] = max(finding_ranks[finding.label], finding.rank)
    if scored := result.scored:
        index_a, index_b = (0, 0) if pair is None else result.pairs[pair]
        before, after = scored.models[index_a].predicted, scored.models[index_b].predicted
        if before is not None and after is not None:
            change_mask = (before != after)[:, :label_count]
            prediction_counts += before[:, :label_count].sum(axis=0)
            member_rows = [
                row
                for finding in result.findings
                if finding.pair == pair
                for row in finding.members
            ]
            finding_ranks += change_mask[np.isin(scored.rows, member_rows)].sum(axis=0) / len(
                change_mask
            )
            change_counts += change_mask.sum(axis=0)
    is_mirror = ~np.isin(np.arange(label_count), result.distinct_labels)
    return list(
        np.lexsort((-prediction_counts, -change_counts, -finding_ranks, is_mirror)).tolist()
    )
