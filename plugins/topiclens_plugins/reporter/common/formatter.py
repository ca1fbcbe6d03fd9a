"""Formats a result as the sentences that all reporters share."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import attrs
import numpy as np

import topiclens
from topiclens import Finding, Ints, Result, View
from topiclens.toolkit import counted, joined, word_list
from topiclens_plugins.reporter.common import ordering, score_sentences
from topiclens_plugins.reporter.common.ordering import NumberedFinding, PairFindings

_MIN_COVERAGE = 0.25  # below this, the top topics do not summarize a model's attributions
_MIN_DIRECTION = 0.2  # a smaller absolute direction is reported as "both ways"
_MAX_LISTED_NAMES = 3
_SUMMARIZED_DETAIL_KINDS = ("word", "predictions", "overall")  # other sentences report these
_CANDIDATES_PER_WORD = 3  # candidate words ranked for each displayed word


def get_extremes(ranking: Ints, count: int) -> tuple[Ints, Ints]:
    """Return the first `count` items of `ranking`, and the last `count` reversed, disjointly."""
    return ranking[:count], ranking[count:][::-1][:count]


@attrs.frozen(eq=False)
class ReportFormatter:
    """Builds the sentences of a report from `result`.

    `sanitize` is applied to all user-supplied text. `filter_words` returns the word ids that may be
    displayed.
    """

    result: Result
    sanitize: Callable[[str], str] = str
    filter_words: Callable[[View, Ints], Ints] = lambda _, words: words

    @cached_property
    def findings_by_pair(self) -> list[PairFindings]:
        return ordering.group_findings_by_pair(self.result)

    @cached_property
    def findings(self) -> list[NumberedFinding]:
        return sorted(
            (
                numbered
                for pair_findings in self.findings_by_pair
                for numbered in pair_findings.findings
            ),
            key=lambda numbered: numbered.number,
        )

    @cached_property
    def views(self) -> list[View]:
        """The result's views, most relevant first."""
        pairs = [pair_findings.pair for pair_findings in self.findings_by_pair]
        return ordering.sort_views(self.result, topiclens.views(self.result), pairs)

    def describe_run(self) -> str:
        result = self.result
        verb = "Compared" if len(result.models) > 1 else "Explained"
        names = joined([self.sanitize(model.name) for model in result.models])
        if not result.sections and result.scored:
            return f"Scored {counted(len(result.scored.rows), 'text')} with {names}."
        topics = counted(len(result.topics.names) - 1, "topic")
        return f"{verb} {names} on {counted(len(result.rows), 'text')}, in {topics}."

    def format_verdict(self) -> str:
        """Return one line: the gate's verdict, and the most regressed model against the first."""
        prefix = f"{self.result.gate.verdict.upper()}  " if self.result.gate else ""
        if comparison := self.format_comparison(self.findings_by_pair[0]):
            return prefix + comparison
        return self.describe_top_topics(self.views[0]) if self.views else self.describe_run()

    def format_comparison(self, pair_findings: PairFindings) -> str:
        """Compare the models of `pair_findings`. Return "" for one model with no true labels."""
        result = self.result
        if pair_findings.pair is None:
            return (
                self.sanitize(" ".join(score_sentences.describe_performance(result.scored)))
                if result.scored
                else ""
            )
        index_a, index_b = result.pairs[pair_findings.pair]
        if not result.scored:
            return self.sanitize(
                f"{result.models[index_b].name} against {result.models[index_a].name}."
            )
        return self.sanitize(score_sentences.format_comparison(result.scored, index_a, index_b))

    def summarize_pair(self, pair_findings: PairFindings) -> str:
        """Return the sentence that accompanies the findings of `pair_findings`, or ""."""
        if pair_findings.cross_references:
            numbers = joined([str(numbered.number) for numbered in pair_findings.cross_references])
            suffix = ", and as follows" if pair_findings.findings else ""
            return f"They differ as in finding {numbers}{suffix}."
        if pair_findings.findings or not self.format_comparison(pair_findings):
            return ""
        if any(
            detail.kind == "word" and detail.pair == pair_findings.pair
            for detail in self.result.details
        ):
            return "No topic stands out, but some words do."
        detectors = [method.name for method in self.result.methods if method.kind == "detector"]
        if not detectors and self.result.scored:
            return "No detector has looked for findings."
        if detectors and "slices" not in detectors:  # so no slice search ran
            return f"Nothing stands out to the detectors that ran: {joined(detectors)}."
        has_word_search = not detectors or "shortcuts" in detectors  # format 2 lists no detectors
        search_scope = (
            ", topic or word" if has_word_search and pair_findings.pair is not None else ""
        )
        if self._has_regression(pair_findings):
            return f"No one kind of text{search_scope} accounts for the change."
        return f"Nothing stands out: no kind of text{search_scope}."

    def _has_regression(self, pair_findings: PairFindings) -> bool:
        result = self.result
        if pair_findings.pair is None or not result.scored:
            return False
        has_failed = (
            result.gate and result.gate.verdict == "fail" and len(self.findings_by_pair) == 1
        )
        return bool(has_failed) or score_sentences.is_worse(
            result.scored, *result.pairs[pair_findings.pair]
        )

    def format_closing_line(self) -> str:
        """Return the verdict, followed by a reference to the first finding or by the summary."""
        if not self.findings:
            return (
                f"{self.format_verdict()} {self.summarize_pair(self.findings_by_pair[0])}".strip()
            )
        first_finding = self.findings[0].finding
        subject = f": texts {self.sanitize(first_finding.about)}" if first_finding.members else ""
        return f"{self.format_verdict()} See finding 1{subject}."

    def format_headline(self, numbered: NumberedFinding) -> str:
        """Return the finding of `numbered` as one sentence, without its `rest`."""
        return self.format_finding(attrs.evolve(numbered.finding, rest=""))

    def format_evidence(self, numbered: NumberedFinding) -> str:
        """Return the `rest`, word frequency, duplicates and causal checks of `numbered`, or ""."""
        result, finding = self.result, numbered.finding
        sentences = [finding.rest, *score_sentences.describe_word_frequency(result, finding)]
        label_indices = [
            duplicate.label for duplicate in numbered.duplicates if duplicate.label != finding.label
        ]
        labels = [result.labels[index] for index in label_indices if index is not None]
        sections = [
            duplicate.section
            for duplicate in numbered.duplicates
            if duplicate.section != finding.section
        ]
        groups = [f"the group {result.sections[section].group}" for section in sections]
        if names := list(dict.fromkeys(labels + groups)):
            overflow = (
                [counted(len(names) - _MAX_LISTED_NAMES, "other")]
                if names[_MAX_LISTED_NAMES:]
                else []
            )
            sentences.append(f"The same shows for {joined(names[:_MAX_LISTED_NAMES] + overflow)}.")
        sentences += [check.sentence for check in result.checks if check.finding == finding]
        return self.sanitize(" ".join(filter(None, sentences)))

    def format_examples(self, numbered: NumberedFinding, count: int) -> list[str]:
        return list(
            map(
                self.sanitize, score_sentences.format_examples(self.result, numbered.finding, count)
            )
        )

    def format_traces(self, numbered: NumberedFinding) -> list[str]:
        return list(
            map(self.sanitize, score_sentences.format_traces(self.result, numbered.finding))
        )

    def format_test_statistics(self, finding: Finding) -> str:
        return self.sanitize(score_sentences.format_test_statistics(finding))

    def describe_top_topics(self, view: View) -> str:
        """Return a sentence naming the three most important topics of each model in `view`."""
        if min(self.result.coverage[model] for model in view.models) < _MIN_COVERAGE:
            return "The topics hold too little of what moves the score to sum it up."
        clauses = []
        top_topics = [view.by_importance(model)[:3].tolist() for model in view.models]
        for model, name, topics in zip(view.models, view.names, top_topics, strict=True):
            topic_names = [self.format_topic(topic) for topic in topics]
            if view.pair is None and self.result.traits.signed:
                directions = (self.describe_direction(view, model, topic) for topic in topics)
                topic_names = [
                    f"{topic} ({direction})"
                    for topic, direction in zip(topic_names, directions, strict=True)
                ]
            clauses.append(
                f"{self.sanitize(name)} leans most on {joined(topic_names or ['no topic'])}"
            )
        if view.pair is not None and set(top_topics[0]) == set(top_topics[1]):
            clauses = [f"both lean most on {joined(topic_names or ['no topic'])}"]
        group = f" in the group {self.sanitize(view.of.group)}" if view.of.group else ""
        return f"For {self.format_label(view)}{group}, {'; '.join(clauses)}."

    def describe_direction(self, view: View, model: int, topic: int) -> str:
        direction = view.of.importances.direction[model, view.label, topic]
        if abs(direction) < _MIN_DIRECTION:
            return "both ways"
        return "raises the score" if direction > 0 else "lowers the score"

    def list_non_topic_findings(self) -> list[NumberedFinding]:
        """Return the findings with no topic, which a topic chart or table cannot mark."""
        return [numbered for numbered in self.findings if numbered.finding.topic is None]

    def iter_warnings(self) -> Iterator[str]:
        """Yield the warnings about missing texts, then the gate's verdict and reason."""
        yield from self.iter_missing_text_warnings()
        if gate := self.result.gate:
            causes = (
                numbered.number
                for numbered in self.findings
                if gate.finding_id and numbered.represents(gate.finding_id)
            )
            if cause := next(causes, None):
                gate = attrs.evolve(gate, reason=f"The cause is finding {cause}.")
            yield self.sanitize(str(gate))

    def iter_missing_text_warnings(self) -> Iterator[str]:
        """Yield a warning for each reason that planned texts are missing from the statistics."""
        counts = self.result.counts
        if counts.failed:
            failed = counted(counts.failed, "text")
            yield f"{failed} made a model fail, and no table of topics counts them."
        if (scored := self.result.scored) and scored.is_cut_short:
            yield f"Scoring stopped short of the {scored.planned:,} texts that were planned."
        if counts.reached + counts.failed < counts.planned:
            yield f"The run stopped short of the {counts.planned:,} texts that were planned."

    def format_topic(self, topic: int) -> str:
        return f"“{self.sanitize(self.result.topics.names[topic])}”"

    def format_label(self, view: View) -> str:
        return self.sanitize(self.result.labels[view.label])

    def format_heading(self, view: View) -> str:
        """Return a heading that identifies `view` by label, model pair and group."""
        result = self.result
        mirror = f" (the same for {self.sanitize(result.labels[0])})" if result.is_mirrored else ""
        group = f", group {self.sanitize(view.of.group)}" if view.of.group else ""
        pair = f", {self.sanitize(joined(view.names))}" if len(result.models) > 2 else ""
        return f"Label {self.format_label(view)}{mirror}{pair}{group}"

    def get_top_words(self, view: View, topic: int, model: int, count: int = 5) -> Ints:
        return self._select_words(
            view, view.top_words(topic, model, _CANDIDATES_PER_WORD * count), count
        )

    def get_driving_words(self, view: View, topic: int, count: int = 5) -> Ints:
        return self._select_words(
            view, view.driving_words(topic, _CANDIDATES_PER_WORD * count), count
        )

    def _select_words(self, view: View, words: Ints, count: int) -> Ints:
        """Return `count` displayable `words`, with those that occur only once ranked last.

        Such a word is often a misspelling, and its value is noise.
        """
        words = self.filter_words(view, words)
        return words[np.argsort(view.counts[words] < 2, kind="stable")][:count]

    def format_words(self, view: View, words: Ints) -> str:
        return word_list(map(self.sanitize, view.spelt(self.filter_words(view, words))))

    def format_finding(self, finding: Finding) -> str:
        return self.sanitize(self.result.sentence(finding))

    def describe_distance(self, view: View) -> str:
        """Describe half the L1 distance in `view`: the fraction of importance that differs."""
        differences, index = view.of.differences, (view.pair, view.label)
        retrain_distance = differences.retrain_distance[index]
        retrain_clause = (
            ""
            if math.isnan(retrain_distance)
            else f", and retrains differ by {retrain_distance / 2:.1%}"
        )
        distance, noise = differences.distance[index], differences.noise[index]
        return (
            f"The models put {distance / 2:.1%} of their weight on different topics. "
            f"The luck of the sample alone would give {noise / 2:.1%}{retrain_clause}."
        )

    def describe_agreement(self, view: View) -> Iterator[str]:
        if view.pair is not None:
            disagreements = view.of.disagreements
            rate, retrain_rate = disagreements.rate, disagreements.between_retrains[view.pair]
            if not math.isnan(rate.value[view.pair]):
                value, high, low = (
                    1 - rates[view.pair] for rates in (rate.value, rate.low, rate.high)
                )
                retrain_clause = (
                    ""
                    if math.isnan(retrain_rate)
                    else f"; retrains agree on {1 - retrain_rate:.1%}"
                )
                # Round outwards, so that a large sample's bounds remain distinct.
                bounds = f"{math.floor(low * 1e3) / 1e3:.1%} to {math.ceil(high * 1e3) / 1e3:.1%}"
                sentence = f"Their predictions agree on {value:.1%} of the texts ({bounds})"
                yield f"{sentence}{retrain_clause}."
        accuracies = [self.result.accuracy(model, view.section) for model in view.models]
        clauses = [
            f"{accuracy:.1%} for {self.sanitize(name)}"
            for name, accuracy in zip(view.names, accuracies, strict=True)
            if accuracy is not None
        ]
        if clauses:
            yield f"Accuracy is {joined(clauses)}."

    def describe_different_words(self, view: View, count: int = 8) -> Iterator[str]:
        indices = view.different_words(count)
        word_ids = view.of.words.words[indices[view.word_findings[indices]]]
        reported_words = {
            word for finding in filter(view.holds, self.result.findings) for word in finding.words
        }
        if words := self.format_words(
            view, word_ids[[word not in reported_words for word in view.spelt(word_ids)]]
        ):
            yield f"Words that differ reliably, whatever their topic: {words}."

    def describe_unassigned_words(self, view: View) -> str:
        """Name the top words of `view` that are in no topic. Return "" if there are none."""
        topic = len(self.result.topics.names) - 1
        word_ids = [word for model in view.models for word in view.top_words(topic, model)]
        words = self.format_words(view, np.array(list(dict.fromkeys(word_ids)), np.int64))
        return words and f"The weightiest words in no topic are {words}."

    def describe_view(self, view: View) -> Iterator[str]:
        """Yield the sentences that accompany the topic table of `view`."""
        if view.of.thin_labels[view.label]:
            yield "Too few texts bear on this label to trust its topics. Try --limit or --balance."
        if view.pair is not None:
            yield self.describe_distance(view)
            yield from self.describe_different_words(view)
        if view.section or not self.result.scored:  # otherwise the verdict includes it
            yield from self.describe_agreement(view)
        if unassigned_sentence := self.describe_unassigned_words(view):
            yield unassigned_sentence
        for detail in filter(view.holds, self.result.details):
            if detail.kind not in _SUMMARIZED_DETAIL_KINDS:
                yield self.format_finding(detail)
