"""Redacts rare words and quoted cells, for a page that omits the texts."""

import re

import attrs
import numpy as np

from topiclens import Finding, Masks, Result

_MIN_TEXT_COUNT = 3  # a word or group in fewer texts could identify a person
_PLACEHOLDER = "…"
# Notes quote user data with `repr`. An apostrophe inside a word does not start a quotation.
_QUOTED_PATTERN = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")
# Topics that are named after words of the texts: learned ones, and those of `outside=each`.
_WORD_TOPIC_PATTERN = re.compile(r"(\d+: |word: )(.*?)( \(unstable\))?", re.DOTALL)
_SLICE_TOPIC_PATTERN = re.compile(r"(?<=on the topic “)[^”]*")


def compute_common_word_mask(result: Result) -> Masks:
    """Return a mask over the vocabulary of `result`: words in at least 3 distinct texts."""
    tokens, vocabulary_size = result.tokens, len(result.tokens.vocabulary)
    distinct_indices = list({text: index for index, text in enumerate(result.strings)}.values())
    text_word_keys = np.unique(
        (tokens.owners * vocabulary_size + tokens.ids)[np.isin(tokens.owners, distinct_indices)]
    )
    return (
        np.bincount(text_word_keys % vocabulary_size, minlength=vocabulary_size) >= _MIN_TEXT_COUNT
    )


def redact_result(result: Result) -> Result:
    """Return `result` with no rare word or cell in its notes, findings, topics and groups."""
    common_words = {
        result.tokens.vocabulary[word] for word in np.flatnonzero(compute_common_word_mask(result))
    }
    names = tuple(_redact_topic_name(name, common_words) for name in result.topics.names)
    topics, sections = attrs.evolve(result.topics, names=names), list(result.sections)
    for index, section in enumerate(sections[1:], 1):
        if len({result.strings[text] for text in section.texts}) < _MIN_TEXT_COUNT:
            sections[index] = attrs.evolve(section, group=f"(small group {index})")

    def redact_text(sentence: str) -> str:
        for name, redacted_name in zip(result.topics.names, names, strict=True):
            if name != redacted_name:
                sentence = sentence.replace(name, redacted_name)
        # With no attribution, the result lists no topics, but a slice may still be one.
        return _SLICE_TOPIC_PATTERN.sub(
            lambda match: _redact_topic_name(match[0], common_words), sentence
        )

    def redact_finding(finding: Finding) -> Finding:
        # Reports do not append a slice's `words`, and its sentence contains no rare word.
        words = [word for word in finding.words if word in common_words or finding.members]
        return attrs.evolve(
            finding,
            sentence=redact_text(finding.sentence),
            rest=redact_text(finding.rest),
            about=redact_text(finding.about),
            words=words,
        )

    return attrs.evolve(
        result,
        findings=tuple(map(redact_finding, result.findings)),
        details=tuple(map(redact_finding, result.details)),
        checks=tuple(
            attrs.evolve(
                check, finding=redact_finding(check.finding), sentence=redact_text(check.sentence)
            )
            for check in result.checks
        ),
        gate=result.gate and attrs.evolve(result.gate, reason=redact_text(result.gate.reason)),
        notes=tuple(_QUOTED_PATTERN.sub(_PLACEHOLDER, note) for note in result.notes),
        analysis=result.analysis
        and attrs.evolve(result.analysis, topics=topics, sections=tuple(sections)),
    )


def _redact_topic_name(name: str, common_words: set[str]) -> str:
    if not (match := _WORD_TOPIC_PATTERN.fullmatch(name)):
        return name
    prefix, words, suffix = match.groups("")
    return (
        prefix
        + " ".join(word if word in common_words else _PLACEHOLDER for word in words.split())
        + suffix
    )
