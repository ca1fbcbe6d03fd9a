"""Checks for readers of texts."""

from topiclens.common.digests import digest_files
from topiclens.errors import TopiclensError
from topiclens.interfaces.values import Corpus
from topiclens.testing.subject import Subject, register_check, require


def _read_texts(subject: Subject) -> list[str]:
    return list(subject.component.read(None, ()).texts)


@register_check("corpus", "inputs_unchanged")
def check_inputs_unchanged(subject: Subject) -> None:
    """Check `subject`: `read` modifies no file of the example."""

    def digest_state() -> str:
        return digest_files(sorted(path for path in subject.directory.rglob("*") if path.is_file()))

    before = digest_state()
    _read_texts(subject)
    require(digest_state() == before, "reading changed the files")


@register_check("corpus", "shapes")
def check_shapes(subject: Subject) -> None:
    """Check `subject`: `read` returns a `Corpus` of strings."""
    corpus = subject.component.read(None, ())
    require(isinstance(corpus, Corpus), f"read returned a {type(corpus).__name__}, not a Corpus")
    require(len(corpus.texts), "there are no texts")
    require(all(isinstance(text, str) for text in corpus.texts), "a text is not a string")


@register_check("corpus", "order")
def check_text_order(subject: Subject) -> None:
    """Check `subject`: `read` returns the example's texts, complete and in order."""
    if subject.example.texts is not None:
        expected = list(subject.example.texts)
        require(_read_texts(subject) == expected, "the texts differ from `example.texts`")


@register_check("corpus", "repeatable")
def check_determinism(subject: Subject) -> None:
    """Check `subject`: two reads return the same texts."""
    require(_read_texts(subject) == _read_texts(subject), "two reads differ")


@register_check("corpus", "unknown_column")
def check_unknown_column(subject: Subject) -> None:
    """Check `subject`: an unknown column raises `TopiclensError`."""
    try:
        subject.component.read(None, ["no such column"])
    except TopiclensError:
        return
    raise AssertionError("read accepted an unknown column")
