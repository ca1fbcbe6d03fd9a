"""The validated configuration of a run, before any data or model is loaded."""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import product
from pathlib import Path
from typing import Any

import attrs

from topiclens.components.kinds import SELECTABLE_KINDS
from topiclens.components.registry import Registry
from topiclens.components.resolution import ConfiguredComponent
from topiclens.config.settings import Settings
from topiclens.interfaces.protocols import (
    Attribution,
    CorpusReader,
    Model,
    Reporter,
    Runner,
    TopicSource,
    Weighting,
)

_GRID_KINDS = [kind.name for kind in SELECTABLE_KINDS if kind.takes == "grid"]


@attrs.frozen(eq=False, kw_only=True)
class RunConfig:
    """The `components` of each kind. Several of a grid kind make the run a grid.

    `parent_model_indices` has the model that each instance is, or is a retrain of. `input_files`
    are never removed from the output directory. `previous_record` is that of a repeated run.
    """

    settings: Settings
    registry: Registry
    components: Mapping[str, tuple[ConfiguredComponent[Any], ...]]
    parent_model_indices: tuple[int, ...]
    training_data: Mapping[str, ConfiguredComponent[CorpusReader]] = attrs.field(factory=dict)
    input_files: Collection[Path] = ()
    previous_record: Mapping[str, Any] = attrs.field(factory=dict)

    @property
    def corpus(self) -> ConfiguredComponent[CorpusReader]:
        return self.components["corpus"][0]

    @property
    def model_instances(self) -> tuple[ConfiguredComponent[Model], ...]:
        """The named models, then their retrains."""
        return self.components["model"]

    @property
    def models(self) -> tuple[ConfiguredComponent[Model], ...]:
        return self.model_instances[: len(set(self.parent_model_indices))]

    @property
    def active_attributions(self) -> list[ConfiguredComponent[Attribution]]:
        """The attributions that give word values."""
        methods = self.components["attribution"]
        return [method for method in methods if method.instance.traits.explains]

    @property
    def detectors(self) -> tuple[ConfiguredComponent[object], ...]:
        return self.components["detector"]

    @property
    def reporters(self) -> tuple[ConfiguredComponent[Reporter], ...]:
        return self.components["reporter"]

    @property
    def runner(self) -> ConfiguredComponent[Runner]:
        return self.components["runner"][0]

    @property
    def is_grid(self) -> bool:
        return any(len(self.components[kind]) > 1 for kind in _GRID_KINDS)

    def list_combinations(self) -> list[CombinationConfig]:
        """Return the cells of the grid, each with a subdirectory, or the run as its only cell."""
        combinations = []
        for cell in product(*(self.components[kind] for kind in _GRID_KINDS)):
            out = self.settings.out
            if out and self.is_grid:
                out /= re.sub(r"[^\w.+-]", "_", "+".join(component.name for component in cell))
            selected = {component.entry.kind: (component,) for component in cell}
            fields = attrs.asdict(self, recurse=False)
            fields["settings"] = attrs.evolve(self.settings, out=out)
            fields["components"] = {**self.components, **selected}
            combinations.append(CombinationConfig(**fields))
        return combinations


@attrs.frozen(eq=False, kw_only=True)
class CombinationConfig(RunConfig):
    """One cell of a grid: a run with exactly one attribution, topic source and weighting."""

    @property
    def attribution(self) -> ConfiguredComponent[Attribution]:
        return self.components["attribution"][0]

    @property
    def topics(self) -> ConfiguredComponent[TopicSource]:
        return self.components["topics"][0]

    @property
    def weighting(self) -> ConfiguredComponent[Weighting]:
        return self.components["weighting"][0]

    def list_methods(
        self, detectors: Iterable[ConfiguredComponent[Any]]
    ) -> list[ConfiguredComponent[Any]]:
        return [self.attribution, self.topics, self.weighting, *detectors]
