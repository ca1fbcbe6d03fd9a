"""Integrated gradients with an adaptive number of steps."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import ClassVar, Literal, cast

import attrs
import captum.attr
import numpy as np
import torch
from torch import Tensor

from topiclens import (
    Diagnostics,
    Explanation,
    Floats,
    Item,
    LoadedModel,
    TopiclensError,
    TorchPredictor,
    Traits,
)
from topiclens.toolkit import at_least

_INITIAL_INTERVAL_COUNT = 4
_Interval = tuple[float, float]


@attrs.define(eq=False)
class _Path:
    """The line from one text's baseline (alpha 0) to its embeddings (alpha 1), in intervals.

    Simpson's rule integrates each interval, so bisecting one reuses all of its gradients.
    """

    ids: Tensor
    start: Tensor
    end: Tensor
    intervals: list[_Interval] = attrs.field(
        factory=lambda: [
            (i / _INITIAL_INTERVAL_COUNT, (i + 1) / _INITIAL_INTERVAL_COUNT)
            for i in range(_INITIAL_INTERVAL_COUNT)
        ]
    )
    outputs: dict[float, Floats] = attrs.field(factory=dict)
    derivatives: dict[float, Floats] = attrs.field(factory=dict)  # by alpha: (tokens, labels)

    def get_missing_alphas(self) -> list[float]:
        return sorted(
            {alpha for low, high in self.intervals for alpha in (low, (low + high) / 2, high)}
            - self.derivatives.keys()
        )

    def integrate_intervals(self) -> Floats:
        """Return the attribution of each interval, of shape (intervals, tokens, labels)."""
        derivatives = self.derivatives
        return np.array(
            [
                (high - low)
                / 6
                * (derivatives[low] + 4 * derivatives[(low + high) / 2] + derivatives[high])
                for low, high in self.intervals
            ]
        )

    def compute_errors(self) -> Floats:
        """Return each interval's output change minus its attribution: (intervals, labels)."""
        changes = np.array([self.outputs[high] - self.outputs[low] for low, high in self.intervals])
        errors: Floats = changes - self.integrate_intervals().sum(axis=1)
        return errors


@attrs.frozen(kw_only=True)
class IntegratedGradients:
    """Integrated gradients on the word embeddings, from captum's gradients, summed into words.

    The path is integrated in intervals. Those with the largest error are bisected until the values
    sum to the output minus the base value, within the tolerance.
    """

    traits: ClassVar[Traits] = Traits(needs_gradients=True)

    baseline: Literal["zero", "mask", "pad"] = attrs.field(
        default="zero",
        metadata={"help": "what replaces each word's embedding; added tokens and positions stay"},
    )
    tolerance: float = attrs.field(
        default=0.01,
        validator=attrs.validators.gt(0),
        metadata={
            "help": "the completeness error allowed; relative, if the output changes by over 1"
        },
    )
    max_steps: int = attrs.field(
        default=500,
        validator=at_least(2 * _INITIAL_INTERVAL_COUNT + 1),
        metadata={"help": "the maximum gradient steps for a text"},
    )

    @torch.inference_mode(False)
    def check(self, model: LoadedModel) -> None:
        predictor = cast(TorchPredictor, model.predictor)
        path, _ = self._build_path(predictor, "a")
        with torch.enable_grad():
            scores = predictor.forward(path.ids[None], path.end[None].requires_grad_())
        if not scores.requires_grad:
            raise TopiclensError(
                f"No gradient reaches the word embeddings of {model.name!r}. Choose a method that "
                "only calls the model, such as partition."
            )

    @torch.inference_mode(False)  # the caller may have enabled it
    def attribute(
        self, model: LoadedModel, items: Sequence[Item]
    ) -> Iterator[tuple[int, Explanation]]:
        predictor = cast(TorchPredictor, model.predictor)
        paths, offsets = zip(
            *(self._build_path(predictor, item.text.string) for item in items), strict=True
        )
        active_paths = sorted(paths, key=lambda path: len(path.ids))
        batch_tokens = 1024 if paths[0].ids.is_cpu else 16_384
        while active_paths:
            # Rows of one length share a batch, so nothing is padded.
            for length, same_length_paths in groupby(active_paths, key=lambda path: len(path.ids)):
                steps = [
                    (path, alpha)
                    for path in same_length_paths
                    for alpha in path.get_missing_alphas()
                ]
                batch_size = max(1, batch_tokens // length)
                for start in range(0, len(steps), batch_size):
                    _evaluate_steps(model, predictor, steps[start : start + batch_size])
            active_paths = [path for path in active_paths if self._bisect_intervals(path)]
        for index, (item, path) in enumerate(zip(items, paths, strict=True)):
            values = item.text.sum_tokens(
                np.array(offsets[index]), path.integrate_intervals().sum(axis=0)
            )
            error = abs(path.compute_errors().sum(axis=0))
            diagnostics = {
                "steps": len(path.derivatives),
                "completeness_error": error.max(),
                "over_tolerance": (error > self._compute_tolerance(path)).any(),
            }
            yield index, Explanation(values, path.outputs[0], path.outputs[1], diagnostics)

    def _build_path(
        self, predictor: TorchPredictor, text: str
    ) -> tuple[_Path, list[tuple[int, int]]]:
        token_ids, offsets = predictor.encode(text)
        embed = predictor.module.get_input_embeddings()
        # Quantised embeddings have no weight tensor, and are on the CPU.
        ids = torch.tensor(token_ids, device=getattr(embed.weight, "device", "cpu"))
        with torch.no_grad():
            end = embed(ids)
            baseline_embeddings = torch.zeros_like(end)
            if self.baseline != "zero":
                token_id = getattr(predictor.tokenizer, f"{self.baseline}_token_id")
                if token_id is None:
                    raise TopiclensError(
                        f"This tokenizer has no {self.baseline} token. Use baseline=zero."
                    )
                baseline_embeddings = embed(torch.full_like(ids, token_id))
        is_special_token = torch.tensor([stop == 0 for _, stop in offsets], device=ids.device)
        return _Path(
            ids, torch.where(is_special_token[:, None], end, baseline_embeddings), end
        ), offsets

    def _compute_tolerance(self, path: _Path) -> Floats:
        return self.tolerance * np.maximum(1, abs(path.outputs[1] - path.outputs[0]))

    def _bisect_intervals(self, path: _Path) -> bool:
        """Bisect the intervals of `path` with the largest errors. Return False if it is finished.

        Absolute errors are summed, so that errors of opposite sign do not cancel.
        """
        errors = abs(path.compute_errors()) / self._compute_tolerance(path)
        max_bisections = (self.max_steps - len(path.derivatives)) // 2
        if errors.sum(axis=0).max() <= 1 or not max_bisections:
            return False
        max_errors = errors.max(axis=1)
        for index in np.argsort(-max_errors, kind="stable")[:max_bisections]:
            if max_errors[index] >= max_errors.max() / 3:
                low, high = path.intervals[index]
                path.intervals[index] = low, (low + high) / 2
                path.intervals.append(((low + high) / 2, high))
        # At a discontinuity, an interval can become too short to bisect.
        return bool(path.get_missing_alphas())

    def notes(self, explained: Mapping[LoadedModel, Diagnostics]) -> Iterator[str]:
        for model, diagnostics in explained.items():
            max_error, over_tolerance_count = (
                diagnostics["completeness_error"].max(),
                int(diagnostics["over_tolerance"].sum()),
            )
            yield (
                f"Integrated gradients for {model.name}, from the {self.baseline} baseline: the "
                f"largest completeness error is {max_error:.2g}; texts over the tolerance at "
                f"{self.max_steps} steps: {over_tolerance_count}."
            )


def _evaluate_steps(
    model: LoadedModel, predictor: TorchPredictor, steps: list[tuple[_Path, float]]
) -> None:
    """Store the output and derivatives at each (path, alpha) in `steps`, all of one length."""
    ids = torch.stack([path.ids for path, _ in steps])
    points = torch.stack(
        [torch.lerp(path.start, path.end, alpha) for path, alpha in steps]
    ).requires_grad_()
    directions = torch.stack([path.end - path.start for path, _ in steps])
    outputs = []

    def compute_scores(embeddings: Tensor) -> Tensor:
        outputs.append(predictor.forward(ids, embeddings))
        return outputs[-1]  # type: ignore[no-any-return]

    saliency = captum.attr.Saliency(compute_scores)
    # Softmax outputs sum to 1, so the last label's derivatives follow from the others'.
    sums_to_one = model.activation == "softmax"
    evaluated_label_count = len(model.labels) - 1 if sums_to_one else len(model.labels)
    columns = [
        (saliency.attribute(points, label, abs=False) * directions).sum(dim=-1)
        for label in range(evaluated_label_count)
    ]
    derivatives = torch.stack(columns, -1).detach().cpu().double().numpy()
    scores = outputs[0].detach().cpu().double().numpy()
    if sums_to_one:
        derivatives = np.concatenate(
            [derivatives, -derivatives.sum(axis=-1, keepdims=True)], axis=-1
        )
    for (path, alpha), derivative, score in zip(steps, derivatives, scores, strict=True):
        path.derivatives[alpha], path.outputs[alpha] = derivative, score
    model.evaluations += len(steps) * len(columns)
