"""The `store` command."""

import argparse
from pathlib import Path

import attrs

from topiclens import printable
from topiclens.toolkit import Store


@attrs.frozen(kw_only=True)
class StoreCommand:
    """Prints the size of the store of computed values, after clearing it on request."""

    def configure(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("action", nargs="?", choices=("size", "clear"), default="size")
        parser.add_argument("--cache", metavar="DIR", type=Path, help="the store's directory")

    def run(self, arguments: argparse.Namespace) -> int:
        store = Store(arguments.cache and arguments.cache.expanduser())
        if arguments.action == "clear":
            store.clear_entries()
        entry_count, size = store.get_size() if store.path.exists() else (0, 0)
        print(printable(f"{store.path} holds {entry_count:,} entries in {size / 1e6:,.1f} MB."))
        return 0
