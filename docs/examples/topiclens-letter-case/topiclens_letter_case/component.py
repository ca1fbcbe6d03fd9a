import attrs
import numpy as np

import topiclens
from topiclens.toolkit import jackknife

MAX_EXAMPLES = 3


@attrs.frozen(kw_only=True)
class LetterCase:
    """Detects a model whose scores change much more than the other's when texts are upper-cased."""

    least: float = attrs.field(
        default=0.02, metadata={"help": "the minimum difference between the two mean shifts"}
    )
    times: float = attrs.field(
        default=2.0, metadata={"help": "the minimum ratio of the two mean shifts"}
    )

    def detect(self, request: topiclens.DetectionRequest) -> topiclens.Detection:
        analysis = request.analysis
        if not analysis.pairs:
            return topiclens.Detection()
        text_indices = analysis.sections[request.section].texts
        texts = [analysis.strings[index] for index in text_indices]
        shifts = [
            _compute_score_shifts(request, model_index, texts)
            for model_index in range(len(analysis.models))
        ]

        findings, p_values, inconclusive_reasons, bound = [], [], [], 0.0
        for view in request.views:
            pair_shifts = np.stack(
                [shifts[model_index][:, view.label] for model_index in view.models]
            )
            is_scored = np.isfinite(pair_shifts).all(axis=0)
            if not is_scored.any():
                inconclusive_reasons.append("No text in capitals was scored by both models.")
                continue
            pair_shifts = pair_shifts[:, is_scored]
            means = pair_shifts.mean(axis=1)
            smaller, larger = np.argsort(means)
            differences = pair_shifts[larger] - pair_shifts[smaller]

            # The p-value is two-sided, which accounts for choosing the direction from the data.
            replicates = jackknife.mean(differences, request.replicates.blocks[is_scored])
            effect = jackknife.interval(replicates, 0, np.inf)
            p = float(jackknife.p_of_zero(replicates))
            p_values.append(p)
            bound = max(bound, float(effect.high))
            if effect.value < self.least or means[larger] < self.times * means[smaller]:
                continue

            top_indices = np.argsort(-differences, kind="stable")[:MAX_EXAMPLES]
            examples = text_indices[is_scored][top_indices[differences[top_indices] > 0]]
            finding = topiclens.Finding(
                sentence=f"Capitals move the scores of {view.names[larger]} "
                f"by {means[larger]:.2f}, and those of {view.names[smaller]} "
                f"by {means[smaller]:.2f}",
                about="letter case",
                leans=view.names[larger],
                effect=float(effect.value),
                low=float(effect.low),
                high=float(effect.high),
                unit="score",
                p=p,
                pair=view.pair,
                label=view.label,
                texts=tuple(analysis.rows[examples].tolist()),
            )
            findings.append(finding)
        return topiclens.Detection(findings, p_values, bound, inconclusive_reasons)


def _compute_score_shifts(
    request: topiclens.DetectionRequest, model_index: int, texts: list[str]
) -> topiclens.Floats:
    """Return the absolute change in scores when `texts` are upper-cased, as (texts, labels).

    An entry is NaN where the model at `model_index` fails.
    """
    uppercase_texts = [text.upper() for text in texts]
    return np.abs(request.score(model_index, uppercase_texts) - request.score(model_index, texts))
