"""Attribution in this process."""

from collections.abc import Iterable, Iterator

import attrs

from topiclens import Explanation, Failure, Task


@attrs.frozen(kw_only=True)
class Local:
    """Runs each task in this process, one after another."""

    def run(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, list[Explanation | Failure]]]:
        return ((task, task.run()) for task in tasks)
