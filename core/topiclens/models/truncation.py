"""Truncation of texts to the words that the models read."""

from bisect import bisect_left
from collections.abc import Sequence

from topiclens.common.digests import digest
from topiclens.errors import ComponentError, TopiclensError
from topiclens.interfaces.segmentation import SEGMENTATION_VERSION, Text, segment
from topiclens.models.loaded_model import LoadedModel


def truncate_texts(texts: Sequence[Text], models: Sequence[LoadedModel]) -> list[Text]:
    """Truncate each of `texts` to the most words that all `models` read."""
    from_end = any(model.metadata.truncates_left for model in models)
    keys = [digest(SEGMENTATION_VERSION, from_end, text.identity)[:32] for text in texts]
    counts = [len(text) for text in texts]
    for model in models:
        limits = model.remember(keys, lambda i, m=model: count_words_read(texts[i], m, models))  # type: ignore[misc]
        counts = list(map(min, counts, limits, strict=True))
    return [truncate_text(text, count, models) for text, count in zip(texts, counts, strict=True)]


def truncate_text(text: Text, count: int, models: Sequence[LoadedModel]) -> Text:
    """Return the first `count` words of `text`, or the last if one of `models` truncates left."""
    from_end = any(model.metadata.truncates_left for model in models)
    if not text.is_pair or count >= len(text):
        return text.tail(count) if from_end else text.head(count)
    # The longer text of a pair is truncated first, as tokenizers do.
    first, second = map(segment, Text.split_fields(text.string))
    second_count = min(len(second), max(count // 2, count - len(first)))
    first = truncate_text(first, count - second_count, models)
    return Text.pair(first, truncate_text(second, second_count, models))


def check_truncation_sides(texts: Sequence[Text], models: Sequence[LoadedModel]) -> None:
    name = next((model.name for model in models if model.metadata.truncates_left), None)
    for model in models:
        is_opposite = name is not None and not model.metadata.truncates_left
        if is_opposite and sum(map(len, truncate_texts(texts, [model]))) < sum(map(len, texts)):
            raise TopiclensError(
                f"The model {name!r} reads the end of a long text and {model.name!r} its start, "
                "so they cannot be compared on such texts. Remove those, or have both read the "
                f"start: --set {name}.truncation_side=right."
            )


def count_words_read(text: Text, model: LoadedModel, models: Sequence[LoadedModel]) -> int:
    def is_too_long(count: int) -> bool:
        return not model.fits(truncate_text(text, count, models).string)

    try:
        if is_too_long(len(text)):
            return bisect_left(range(1, len(text)), True, key=is_too_long)
    except ComponentError:
        model.load()  # re-raises a loading error. Any other recurs in attribution, which records it
    return len(text)
