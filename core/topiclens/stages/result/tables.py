"""Functions for four of the built-in `table` components."""

from typing import TYPE_CHECKING

from topiclens.interfaces.values import Ints
from topiclens.stages.result.result import Result

if TYPE_CHECKING:
    import pandas as pd


def topics_table(result: Result) -> "pd.DataFrame":
    """Return the topic importances of each model in `result`."""
    return result.table("topics")


def differences_table(result: Result) -> "pd.DataFrame":
    """Return the topic differences of each pair of models in `result`."""
    return result.table("differences")


def words_table(result: Result) -> "pd.DataFrame":
    """Return each word's count and importance in `result`."""
    return result.table("words")


def attributions_table(result: Result, texts: Ints | None = None) -> "pd.DataFrame":
    """Return every word's value in `result`: by data row, or for the sample indices `texts`."""
    options = {} if texts is None else {"indices": list(map(int, texts))}
    return result.table("attributions", **options)
