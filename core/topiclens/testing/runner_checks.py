"""Checks for runners."""

from collections.abc import Iterator

from topiclens.components.kinds import BUILTIN_PREFIX
from topiclens.components.resolution import resolve_component
from topiclens.models.loaded_model import LoadedModel
from topiclens.stages.attributions.tasks import Task
from topiclens.testing.material import LinearModel, build_items
from topiclens.testing.subject import Subject, register_check, require, require_close

_TASK_COUNT = 500


def _build_tasks() -> list[Task]:
    model = LoadedModel("m", LinearModel(), "cpu")
    method = resolve_component("attribution", BUILTIN_PREFIX + "occlusion")
    return [Task(model, method, build_items()[start : start + 2]) for start in (0, 2, 4)]


@register_check("runner", "results")
def check_results(subject: Subject) -> None:
    """Check `subject`: each task is yielded once, as the same object, with its `run()` result."""
    tasks = _build_tasks()
    results = list(subject.component.run(iter(tasks)))
    returned_ids = sorted(id(task) for task, _ in results)
    require(returned_ids == sorted(map(id, tasks)), "tasks are missing or repeated")
    for task, outcomes in results:
        for expected, actual in zip(task.explain(task.items), outcomes, strict=True):
            require_close(expected.values, actual.values, "a task has the results of another task")


@register_check("runner", "no_tasks")
def check_empty_input(subject: Subject) -> None:
    """Check `subject`: `run` yields nothing if there are no tasks."""
    require(not list(subject.component.run(iter(()))), "results came from no task")


@register_check("runner", "lazy")
def check_laziness(subject: Subject) -> None:
    """Check `subject`: tasks are consumed lazily, which time limits and bounded memory require."""
    template, consumed = _build_tasks()[0], []

    def generate_tasks() -> Iterator[Task]:
        for index in range(_TASK_COUNT):
            consumed.append(index)
            yield Task(template.model, template.attribution, template.items)

    results = iter(subject.component.run(generate_tasks()))
    next(results)
    getattr(results, "close", list)()
    require(len(consumed) < _TASK_COUNT, "run consumed every task before yielding a result")
