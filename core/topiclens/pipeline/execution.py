"""The stages of a run in sequence, and the loop over a grid."""

from collections.abc import Iterator
from functools import partial

import attrs
import numpy as np

from topiclens.common.log import get_logger
from topiclens.components.kinds import KINDS
from topiclens.components.resolution import resolve_components
from topiclens.config.run_config import CombinationConfig, RunConfig
from topiclens.errors import TopiclensError
from topiclens.interfaces.scored import Scored
from topiclens.interfaces.segmentation import has_words
from topiclens.interfaces.values import Reading
from topiclens.output import reporting
from topiclens.output.run_directory import RunDirectory
from topiclens.pipeline.cost import check_costs
from topiclens.pipeline.estimate import Estimate, estimate_run
from topiclens.pipeline.memory import check_memory
from topiclens.stages.attributions.readings import add_readings, attribute_rows
from topiclens.stages.attributions.stage import attribute_sample
from topiclens.stages.dataset.dataset import Dataset, RunContext
from topiclens.stages.dataset.preparation import prepare_run
from topiclens.stages.findings.stage import detect_in_predictions, detect_in_statistics
from topiclens.stages.predictions.metrics import compute_metrics
from topiclens.stages.predictions.stage import score_dataset
from topiclens.stages.result.grid import Combination, Grid
from topiclens.stages.result.result import Result
from topiclens.stages.result.services import ResultServices
from topiclens.stages.result.stage import build_result
from topiclens.stages.topic_statistics import fitting
from topiclens.stages.topic_statistics.stage import compute_topic_statistics
from topiclens.store.database import Store


def execute_run(config: RunConfig) -> Grid:
    """Run and report each combination of `config`."""
    settings = config.settings
    with (
        Store(settings.cache) as store,
        RunDirectory(settings.out, config.input_files) as directory,
    ):
        directory.lock_if_used()
        grid = Grid(dict(_run_stages(config, store, directory)))
        reporting.write_grid(config, grid, directory)
    return grid


def _run_stages(
    config: RunConfig, store: Store, directory: RunDirectory
) -> Iterator[tuple[Combination, Result]]:
    """Fit each topic source of `config` once, and attribute each text once with each method."""
    settings, detectors, cells = config.settings, config.detectors, config.list_combinations()
    dataset, context = _prepare_checked_run(config, store)
    # Topics are fitted first, so that their errors do not wait for the slow stages.
    requests = fitting.build_topic_requests(dataset, context.scorers[0], config, store)
    topics = {source: fitting.fit_topics(source, request) for source, request in requests}
    check_memory(dataset, context, config, [fitted.assignment for fitted in topics.values()])
    reporting.acquire_directory(config, directory)

    predictions = score_dataset(dataset, context, settings)
    scored = predictions.scored
    metrics = tuple(compute_metrics(scored, config.components["metric"]))
    topic_words = fitting.list_topic_words(dataset.sample.tokens, topics.values())
    score_findings = detect_in_predictions(predictions, detectors, settings, topic_words, context)
    assemble = partial(build_result, dataset, predictions, metrics)
    preview = reporting.show_preview(
        config, partial(assemble, _get_services(cells[0]), cells[0], score_findings)
    )

    for method in config.components["attribution"]:
        attributions = None
        if method.instance.traits.explains:
            attributions = attribute_sample(dataset, scored.failures, method, context, config)
            if method.instance.traits.stored and not attributions.counts.interrupted:
                attribute = partial(attribute_rows, dataset.corpus, method, context, config)
                attributions = add_readings(attributions, scored, score_findings.listed, attribute)
        for cell in (cell for cell in cells if cell.attribution is method):
            findings, statistics = score_findings, None
            if attributions:
                statistics = compute_topic_statistics(
                    dataset, predictions, attributions, topics[cell.topics], cell
                )
                findings = detect_in_statistics(
                    statistics, score_findings, detectors, settings, context.scorers
                )
            result = assemble(_get_services(cell), cell, findings, attributions, statistics)
            reporting.write_run(cell, result, directory, preview)
            yield Combination(method.name, cell.topics.name, cell.weighting.name), result
        if attributions and attributions.counts.interrupted:
            return


def execute_dry_run(config: RunConfig) -> Estimate:
    """Check `config` and estimate its cost."""
    with Store(config.settings.cache) as opened_store:
        store = opened_store.create_temporary() if config.settings.refresh else opened_store
        return estimate_run(*_prepare_checked_run(config, store), config, store)


def _prepare_checked_run(config: RunConfig, store: Store) -> tuple[Dataset, RunContext]:
    reporting.check_directories(config)
    dataset, context = prepare_run(config, store)
    check_memory(dataset, context, config)
    for message in check_costs(dataset, context, config):
        get_logger().info(message)
    return dataset, context


def _get_services(config: CombinationConfig) -> ResultServices:
    return ResultServices(config.registry, partial(_attribute_row, config))


def _attribute_row(config: CombinationConfig, row: int) -> tuple[Scored, Reading]:
    """Score and attribute data `row`, after the run of `config` has ended."""
    settings = attrs.evolve(config.settings, limit=1, balance=False, refresh=False)
    config = attrs.evolve(config, settings=settings)
    default_specs = KINDS["attribution"].default_specs
    methods = config.active_attributions or resolve_components(
        "attribution", default_specs, {}, None
    )
    with Store(settings.cache) as store:
        dataset, context = prepare_run(config, store)
        if not (0 <= row < len(dataset.corpus.texts) and has_words(dataset.corpus.texts[row])):
            raise TopiclensError(f"The data has no text in row {row}.")
        dataset = attrs.evolve(dataset, scored_rows=np.array([row]))
        scored = score_dataset(dataset, context, settings).scored
        for reading in attribute_rows(dataset.corpus, methods[0], context, config, [row]):
            return scored, reading
    raise TopiclensError(f"A model fails on the text in row {row}.")
