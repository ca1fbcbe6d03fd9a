"""Topics from the Empath lexicon."""

from importlib import metadata
from pathlib import Path

import attrs

from topiclens_plugins.common.tabular import read_rows
from topiclens_plugins.topics.common.entries import Entries
from topiclens_plugins.topics.lexicon.table_layout import parse_table
from topiclens_plugins.topics.lexicon.wordlist import WordList


@attrs.frozen(kw_only=True)
class Empath(WordList):
    """Empath's 194 English categories (Fast et al. 2016), an open alternative to LIWC."""

    def load_entries(self) -> Entries:
        path = Path(str(metadata.distribution("empath").locate_file("empath/data/categories.tsv")))
        return parse_table(read_rows(path), path, "rows")
