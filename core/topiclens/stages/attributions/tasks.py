"""The unit of work that a runner executes."""

import os
import pickle
from collections.abc import Sequence
from contextlib import chdir

import attrs
import numpy as np

from topiclens.common.importing import list_imported_modules
from topiclens.components.resolution import ConfiguredComponent
from topiclens.errors import TopiclensError
from topiclens.interfaces.protocols import Attribution
from topiclens.interfaces.values import Explanation, Item
from topiclens.models.failures import Failure, isolate_failures
from topiclens.models.loaded_model import LoadedModel


@attrs.frozen(eq=False)
class Task:
    """The `items` to explain for one `model`, with one `attribution`."""

    model: LoadedModel
    attribution: ConfiguredComponent[Attribution]
    items: Sequence[Item]

    def run(self) -> list[Explanation | Failure]:
        """Return, for each of `items` in order, a validated explanation or the model's failure."""
        return isolate_failures(self.explain, self.items)

    def explain(self, items: Sequence[Item]) -> list[Explanation]:
        """Return a validated explanation for each of `items`. Raise if any text fails."""
        with self.attribution.wrap_errors():
            explanations = dict(self.attribution.instance.attribute(self.model, items))
            for index, item in enumerate(items):
                if defect := self._find_defect(explanations.get(index), item):
                    raise TopiclensError(
                        f"The attribution {self.attribution.name!r} gave {defect} for data row "
                        f"{item.row}. Report this to the authors of "
                        f"{self.attribution.entry.provider}."
                    )
        return [explanations[index] for index in range(len(items))]

    def _find_defect(self, explanation: Explanation | None, item: Item) -> str | None:
        if explanation is None:
            return "no explanation"
        label_count = len(self.model.labels)
        arrays = (explanation.values, explanation.base, explanation.output)
        shapes = [array.shape for array in arrays]
        expected = [(len(item.text), label_count), (label_count,), (label_count,)]
        if shapes != expected:
            return f"values, base and output of shapes {shapes}, not {expected},"
        return None if all(np.isfinite(array).all() for array in arrays) else "NaN or infinity"

    def pack(self) -> bytes:
        """Pickle the model's configuration and `attribution`, but no `items`, for `unpack`."""
        import cloudpickle

        for module in list_imported_modules():  # no other process can import these by name
            cloudpickle.register_pickle_by_value(module)
        model = self.model
        config = attrs.evolve(model.model_config, **model.fingerprint.pins)  # type: ignore[misc]
        options = {"facts": model.metadata, "time_limit": model.watchdog.time_limit}
        state = model.name, config, model.device, options, self.attribution, os.getcwd()
        return bytes(cloudpickle.dumps(state))

    @classmethod
    def unpack(cls, packed: bytes, device: str | None = None) -> Task:
        """Return the `packed` task with no items, its model loaded and its fingerprint verified."""
        name, config, packed_device, options, attribution, directory = pickle.loads(packed)
        model = LoadedModel(name, config, device or packed_device, **options)
        with chdir(directory if os.path.isdir(directory) else "."):  # for relative paths in config
            model.load()
        return cls(model, attribution, ())
