"""The statistics stage: word values aggregated into topics, for one combination."""

from collections.abc import Callable, Mapping, Sequence

import attrs

from topiclens.config.run_config import CombinationConfig
from topiclens.stages.attributions.stage import Attributions
from topiclens.stages.dataset.dataset import Dataset
from topiclens.stages.dataset.groups import assign_cluster_ids, assign_group_names
from topiclens.stages.predictions.stage import Predictions
from topiclens.stages.topic_statistics.analysis import Analysis
from topiclens.stages.topic_statistics.fitting import FittedTopics
from topiclens.stages.topic_statistics.measure import SectionBuilder
from topiclens.stages.topic_statistics.replicates import Replicates
from topiclens.stages.topic_statistics.statistics_input import StatisticsInput


@attrs.frozen(eq=False)
class TopicStatistics:
    """The `analysis`, each section's replicates, and the `metadata` columns of its texts."""

    analysis: Analysis
    get_replicates: Callable[[int], Replicates]
    metadata: Mapping[str, Sequence[str]] = attrs.field(factory=dict)
    notes: tuple[str, ...] = ()


def compute_topic_statistics(
    dataset: Dataset,
    predictions: Predictions,
    attributions: Attributions,
    fitted: FittedTopics,
    config: CombinationConfig,
) -> TopicStatistics:
    """Aggregate `attributions` over the `fitted` topics, with the weighting of `config`."""
    settings, sample, topics = config.settings, attributions.sample, fitted.assignment
    if sample is not dataset.sample:
        positions, _ = dataset.sample.tokens.positions(attributions.indices)
        topics = attrs.evolve(topics, terms=topics.terms[positions])
    metadata = dataset.get_metadata(sample.rows)
    inputs = StatisticsInput(
        values=tuple(model.values for model in attributions.model_instances),
        predicted=tuple(model.predicted for model in attributions.model_instances),
        parent_model_indices=config.parent_model_indices,
        tokens=sample.tokens,
        topics=topics,
        clusters=assign_cluster_ids(
            sample.strings, metadata.get(settings.cluster_column or "", ())
        ),
    )
    groups = assign_group_names(metadata.get(settings.group_column or "", ())) or None
    builder = SectionBuilder(inputs, config.weighting, groups)
    analysis = Analysis(
        labels=predictions.labels,
        models=attributions.model_instances[: len(config.models)],
        traits=config.attribution.instance.traits,
        rows=sample.rows,
        ids=tuple(metadata.get(settings.id_column or "", ())) or None,
        strings=tuple(sample.strings),
        spans=sample.spans,
        tokens=sample.tokens,
        topics=topics,
        sections=builder.compute_sections(),
        truth=dataset.truth and dataset.truth.select_texts(sample.rows, len(predictions.labels)),
        scored=predictions.scored,
    )
    return TopicStatistics(analysis, builder.get_replicates, metadata, fitted.topics.notes)
