"""Shared benchmark utilities: argument parsing, timing, attribution runs and table output."""

import argparse
import platform
import secrets
import tempfile
import time
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pandas as pd
import torch
import transformers

from topiclens.config.validation import build_run_config
from topiclens.stages.attributions.schedule import attribute_missing
from topiclens.stages.attributions.stage import load_cached_explanations
from topiclens.stages.dataset.preparation import prepare_run
from topiclens.stages.topic_statistics.fitting import build_topic_requests
from topiclens.store.database import Store


def parse_arguments(description, **defaults):
    """Parse `--seed`, `--device` and a flag per entry of `defaults`, whose value sets its type."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--seed", type=int, default=secrets.randbelow(10**6), help="draws the texts"
    )
    parser.add_argument("--device", default="cpu")
    for name, default in defaults.items():
        is_list = isinstance(default, list)
        value_type = type(default[0] if is_list else default)
        parser.add_argument(
            f"--{name}", default=default, type=value_type, nargs="*" if is_list else None
        )
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    capability = torch.backends.cpu.get_cpu_capability()
    print(
        f"seed {arguments.seed}; {platform.machine()} {capability}, "
        f"{torch.get_num_threads()} threads, {arguments.device}"
    )
    return arguments


def time_call(function, *args, **kwargs):
    """Call `function`, and return the elapsed seconds and its result."""
    start_time = time.perf_counter()
    result = function(*args, **kwargs)
    return time.perf_counter() - start_time, result


@contextmanager
def open_attribution_run(texts, model, **options):
    """Yield a run with `model` loaded, and a function that attributes `texts` through the store."""
    with tempfile.TemporaryDirectory() as cache_directory, Store(cache_directory) as store:
        config = build_run_config(texts, [model], limit="all", **options)
        dataset, context = prepare_run(config, store)
        run = SimpleNamespace(models=context.models, sample=dataset.sample)
        run.models[0].load()

        def attribute_texts():
            (method,) = config.active_attributions
            (cache,) = load_cached_explanations(run.sample, context.scorers, method, refresh=False)
            attribute_missing([cache], config.runner, float("inf"))
            return cache.load_arrays(np.arange(len(run.sample)))

        yield run, attribute_texts


def build_topic_request(texts, source, seed, cache_directory):
    """Return the configured topic `source` and its request, as a run on `texts` builds them."""
    config = build_run_config(
        texts, [lambda batch: list(map(len, batch))], topics=source, seed=seed
    )
    dataset, context = prepare_run(config, store := Store(cache_directory))
    return next(build_topic_requests(dataset, context.scorers[0], config, store))


def print_table(rows, digits=3):
    print(
        pd.DataFrame(rows).to_string(
            index=False, float_format=f"{{:.{digits}g}}".format, na_rep=""
        ),
        flush=True,
    )
