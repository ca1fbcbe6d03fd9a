"""Attribution on dask.distributed."""

import logging
import os
import sys
import threading
import uuid
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from queue import Empty, SimpleQueue
from typing import Any

import attrs

from topiclens import Explanation, Failure, Item, LoadedModel, Task, TopiclensError
from topiclens.toolkit import at_least

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "RAYON_NUM_THREADS",
)
# In a worker process: the latest run's models, and a lock, since they run one task at a time.
_loaded_tasks: dict[str, Task] = {}
_task_lock = threading.Lock()


@attrs.frozen(kw_only=True)
class Dask:
    """Distributes texts to the workers of a scheduler, or of a cluster that it starts on loopback.

    Workers need the same packages, and the model's files at the same paths.
    """

    source: str | None = attrs.field(
        default=None,
        metadata={"help": "a scheduler's address, as in --runner dask:tcp://host:8786"},
    )
    workers: int | None = attrs.field(
        default=None,
        validator=at_least(1),
        metadata={"help": "processes to start; by default one for each GPU, else for each core"},
    )
    threads: int = attrs.field(
        default=1, validator=at_least(1), metadata={"help": "for the model, in each such process"}
    )
    wait: float = attrs.field(
        default=600.0,
        validator=attrs.validators.gt(0),
        metadata={"help": "the seconds to wait while the scheduler has no worker"},
    )

    def run(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, list[Explanation | Failure]]]:
        try:
            import distributed
        except ModuleNotFoundError as error:
            raise TopiclensError(
                "The dask runner needs its extra. In the clone: pip install '.[dask]'."
            ) from error
        tasks = iter(tasks)
        if (first_task := next(tasks, None)) is None:
            return
        with ExitStack() as stack:
            gpus = [] if self.source else _list_gpus(first_task.model)
            cluster = self.source or self._start_cluster(
                gpus, _is_on_one_device(first_task.model), stack
            )
            client = stack.enter_context(distributed.Client(cluster, set_as_default=False))
            yield from self._distribute_tasks(
                client, chain([first_task], tasks), "cuda" if gpus else None
            )

    def _distribute_tasks(
        self, client: Any, tasks: Iterator[Task], device: str | None
    ) -> Iterator[tuple[Task, list[Explanation | Failure]]]:
        run_id = uuid.uuid4().hex
        model_futures: dict[str, Any] = {}
        running_tasks: dict[Any, tuple[str, Task]] = {}
        finished_futures: SimpleQueue[Any] = SimpleQueue()
        while True:
            client.wait_for_workers(1, timeout=self.wait)
            workers = client.nthreads()
            # By default, the scheduler would queue every task on the worker with the packed model.
            idle_workers = workers.keys() - {worker for worker, _ in running_tasks.values()}
            for worker, task in zip(idle_workers, tasks, strict=False):
                model_key = f"{run_id} {task.model.name}"
                if model_key not in model_futures:
                    # A task, not scattered data: the scheduler can send it again if a worker dies.
                    with warnings.catch_warnings(action="ignore"):  # the large-graph warning
                        model_futures[model_key] = client.submit(bytes, task.pack(), pure=False)
                submit_options = {"workers": [worker], "allow_other_workers": True, "pure": False}
                future = client.submit(
                    _run_worker_task,
                    model_key,
                    model_futures[model_key],
                    device,
                    task.items,
                    **submit_options,
                )
                running_tasks[future] = worker, task
                future.add_done_callback(finished_futures.put)
            if workers and not running_tasks:
                return
            try:
                future = finished_futures.get(timeout=5)
            except Empty:  # poll for workers that have joined or left
                continue
            yield running_tasks.pop(future)[1], future.result()

    def _start_cluster(self, gpus: Sequence[str], is_on_one_device: bool, stack: ExitStack) -> Any:
        import dask
        import distributed

        default_count = 1 if is_on_one_device else distributed.worker.CPU_COUNT // self.threads
        worker_count = self.workers or len(gpus) or max(1, default_count)
        thread_variables = dict.fromkeys(_THREAD_VARIABLES, str(self.threads))
        # Dask sets these variables in this process too. Its defaults slow down malloc for torch.
        stack.callback(_restore_environment, dict(os.environ))
        stack.enter_context(
            dask.config.set({"distributed.nanny.pre-spawn-environ": thread_variables})
        )

        def build_worker_spec(worker_index: int) -> dict[str, Any]:
            environment = {"CUDA_VISIBLE_DEVICES": gpus[worker_index % len(gpus)]} if gpus else {}
            options = {"nthreads": 1, "memory_limit": 0, "env": environment}
            return {"cls": distributed.Nanny, "options": options | _get_loopback_options()}

        cluster = distributed.SpecCluster(
            scheduler={
                "cls": distributed.Scheduler,
                "options": {"port": 0} | _get_loopback_options(),
            },
            workers={
                worker_index: build_worker_spec(worker_index)
                for worker_index in range(worker_count)
            },
            silence_logs=logging.ERROR,
        )
        return stack.enter_context(cluster)


def _restore_environment(saved_environment: dict[str, str]) -> None:
    for name in os.environ.keys() - saved_environment.keys():
        del os.environ[name]
    os.environ.update(saved_environment)


def _get_loopback_options() -> dict[str, Any]:
    return {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}


def _is_on_one_device(model: LoadedModel) -> bool:
    """Return whether `model` is on a single accelerator, such as `cuda:1` or MPS.

    A worker for each core would only exhaust that device's memory.
    """
    if model.device == "auto":
        return "torch" in sys.modules and sys.modules["torch"].backends.mps.is_available()
    return model.device != "cpu"


def _list_gpus(model: LoadedModel) -> list[str]:
    """Return the GPUs that `model` may use, by their names in `CUDA_VISIBLE_DEVICES`."""
    model.load()  # a model with stored metadata loads lazily, so torch may not be imported yet
    if model.device not in ("auto", "cuda") or "torch" not in sys.modules:
        return []
    gpu_count = sys.modules["torch"].cuda.device_count()
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (
        visible_devices.split(",")[:gpu_count]
        if visible_devices
        else list(map(str, range(gpu_count)))
    )


def _run_worker_task(
    model_key: str, packed_task: bytes, device: str | None, items: Sequence[Item]
) -> list[Explanation | Failure]:
    with _task_lock:
        if model_key not in _loaded_tasks:
            run_id = model_key.split()[0]
            for stale_key in [key for key in _loaded_tasks if key.split()[0] != run_id]:
                del _loaded_tasks[stale_key]
            _loaded_tasks[model_key] = Task.unpack(packed_task, device)
        return attrs.evolve(_loaded_tasks[model_key], items=items).run()
