"""The first stage: reads and checks the inputs of a run, opens its models and draws its sample."""

from collections.abc import Sequence
from typing import cast

import attrs
import numpy as np

from topiclens.components.resolution import ConfiguredComponent
from topiclens.config.run_config import RunConfig
from topiclens.config.settings import Settings
from topiclens.interfaces.findings import TrainingIndex
from topiclens.interfaces.protocols import ChecksInputs, CorpusReader, Model, ReadsColumns
from topiclens.interfaces.segmentation import segment
from topiclens.interfaces.values import Corpus, Masks, Truth
from topiclens.models.cache import open_metadata_cache, open_model_cache, open_response_cache
from topiclens.models.checks import check_attribution_support, collect_model_notes, probe_model
from topiclens.models.decisions import check_predicts_labels, compute_predictions
from topiclens.models.loaded_model import LoadedModel
from topiclens.models.scoring import CachedScorer
from topiclens.models.truncation import truncate_texts
from topiclens.stages.dataset.corpus import read_corpus
from topiclens.stages.dataset.dataset import Dataset, RunContext
from topiclens.stages.dataset.groups import check_group_count
from topiclens.stages.dataset.sample import draw_sample, shuffle_rows
from topiclens.stages.dataset.truth_request import read_truth_and_labels
from topiclens.store.database import Store

_SCORED_ROWS_PER_SAMPLE_TEXT = 20
_PROBE_TEXT_COUNT, _PROBE_WORD_COUNT = 32, 60


@attrs.frozen
class TrainingSource:
    """One model's training data, whose columns are named like the run's."""

    _reader: ConfiguredComponent[CorpusReader]
    _settings: Settings

    @property
    def truth_column(self) -> str | None:
        """The run's `--truth-column`."""
        return self._settings.truth_column

    def read_corpus(self, columns: Sequence[str]) -> tuple[Corpus, list[int]]:
        """Return the texts with the metadata `columns`, and the data rows that have words."""
        settings = self._settings
        return read_corpus(self._reader, settings.text_column, columns, settings.pair_column)


def prepare_run(config: RunConfig, store: Store) -> tuple[Dataset, RunContext]:
    """Return the data and the models of `config`, whose values are cached in `store`."""
    settings = config.settings
    store.check_usable()
    corpus, rows = _read_inputs(config)
    training_index = _load_training_index(config)
    order = shuffle_rows(rows, settings.seed)
    first_texts = (corpus.texts[row] for row in order[:_PROBE_TEXT_COUNT])
    probes = [segment(text).head(_PROBE_WORD_COUNT) for text in first_texts]
    short_probes = [text.head(10).string for text in probes[:4]]
    models = [_open_model(model, config, store, short_probes) for model in config.model_instances]
    strings = [text.string for text in truncate_texts(probes, models)]
    caches = []
    for model_config, model in zip(config.model_instances, models, strict=True):
        caches.append(open_model_cache(model_config, model, store, settings.refresh))
        model.response_cache = open_response_cache(model, caches[-1], strings)
    scores = [probe_model(model, strings, settings.allow_random) for model in models]
    is_scored = np.all([np.isfinite(model_scores).all(axis=1) for model_scores in scores], axis=0)
    scored_strings = [strings[index] for index in np.flatnonzero(is_scored)]
    notes = [note for model in models for note in collect_model_notes(model, scored_strings)]
    scores = [model_scores[is_scored] for model_scores in scores]
    (truth_reader,) = config.components["truth"]
    column, labels = read_truth_and_labels(truth_reader, corpus, settings, models, scores)
    truth = column.truth if column else None
    scorers = list(map(CachedScorer, models, labels.maps, caches, strict=True))
    if settings.balance:
        order = shuffle_rows(rows, settings.seed, _get_strata(truth, scorers[0], corpus, rows))
    limit = None if settings.limit == "all" else _SCORED_ROWS_PER_SAMPLE_TEXT * settings.limit
    dataset = Dataset(
        corpus=corpus,
        empty_count=len(corpus.texts) - len(rows),
        scored_rows=order[:limit],
        sample=draw_sample(corpus, order, settings, models),
        truth=truth,
        training_index=training_index,
        notes=(*(column.notes if column else ()), *notes, *corpus.notes),
    )
    return dataset, RunContext(scorers, labels, config.parent_model_indices)


def _read_inputs(config: RunConfig) -> tuple[Corpus, list[int]]:
    """Return the corpus of `config` and its rows that have words, and check the topic sources."""
    settings, columns = config.settings, list(config.settings.columns)
    for detector in config.detectors:
        if column_reader := detector.as_protocol(ReadsColumns):
            with detector.wrap_errors():
                columns += [name for name in column_reader.list_columns() if name not in columns]
    corpus, rows = read_corpus(config.corpus, settings.text_column, columns, settings.pair_column)
    if column := settings.group_column:
        check_group_count(column, [corpus.columns[column][row] for row in rows])
    for source in config.components["topics"]:
        if checker := source.as_protocol(ChecksInputs):
            with source.wrap_errors():
                checker.check()
    return corpus, rows


def _load_training_index(config: RunConfig) -> TrainingIndex:
    (tracer,), readers = config.components["tracer"], config.training_data.items()
    sources = {name: TrainingSource(reader, config.settings) for name, reader in readers}
    with tracer.wrap_errors():
        return tracer.instance.load_index(sources) if sources else lambda findings: ()


def _open_model(
    model_config: ConfiguredComponent[Model], config: RunConfig, store: Store, probes: Sequence[str]
) -> LoadedModel:
    """Return the model, checked against `config`'s attributions. A cached stamp defers loading."""
    settings = config.settings
    cache = open_metadata_cache(model_config, store, settings.device)
    if cache and settings.refresh:
        cache.invalidate_cache()
    model = LoadedModel(
        model_config.name,
        model_config.instance,
        settings.device,
        probes=probes,
        memo=cache,
        time_limit=settings.time_limit_seconds,
    )
    methods = config.active_attributions
    keys = [method.digest for method in methods]
    model.remember(keys, lambda index: check_attribution_support(methods[index], model))
    return model


def _get_strata(
    truth: Truth | None, scorer: CachedScorer, corpus: Corpus, rows: Sequence[int]
) -> Masks:
    """Return the labels to balance `rows` by: those of `truth`, else those `scorer` predicts."""
    if truth and truth.numbers is None:
        return truth.labels[rows]
    batch = scorer.score_texts([corpus.texts[row] for row in rows])
    check_predicts_labels(scorer.model, batch.scores, "--balance")
    predicted = compute_predictions(scorer.model, batch.scores, batch.decisions, scorer.label_map)
    return cast(Masks, predicted)
