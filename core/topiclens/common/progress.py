"""Progress bars that show the remaining time."""

import sys
from typing import Any

from tqdm.auto import tqdm


def progress(description: str, total: float) -> Any:
    """Return a tqdm bar on stderr from 0 to `total`. Logs get few lines, and none for fast work."""
    is_terminal = sys.stderr.isatty()
    return tqdm(
        total=total,
        desc=description,
        bar_format="{l_bar}{bar}| {elapsed} spent, {remaining} left",
        smoothing=0,
        delay=0 if is_terminal else 1,
        mininterval=0.2 if is_terminal or "ipykernel" in sys.modules else 10,
        leave=False,
    )
