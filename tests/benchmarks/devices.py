"""Scores and default `partition` values on `--device`, against those of a CPU in float32."""

import numpy as np

import classifiers
import corpora
from accuracy import FLOAT32, compute_relative_error
from harness import open_attribution_run, parse_arguments, print_table

# The surrogate is for CPUs only, so both devices disable it and evaluate the same estimator.
NO_SURROGATE = {"partition.surrogate": False}


def attribute_on_device(device, source, strings, overrides):
    """Return the scores of `strings`, and a list of each text's word values."""
    with open_attribution_run(strings, source, device=device, set=NO_SURROGATE | overrides) as (
        run,
        attribute_texts,
    ):
        attributions = attribute_texts()
        return attributions.output, np.split(attributions.values, run.sample.tokens.offsets[1:-1])


def compare_devices(name, word_count, text_count, options):
    source = classifiers.resolve_classifier(name)
    strings = [
        text.string for text in corpora.sample_texts_of_length(word_count, text_count, options.seed)
    ]
    cpu_scores, cpu_values = attribute_on_device("cpu", source, strings, FLOAT32)
    row = {"model": name, "texts": f"{text_count} of {word_count} words"}
    for setting, overrides in {"float32": FLOAT32, "default": {}}.items():
        scores, values = attribute_on_device(options.device, source, strings, overrides)
        row[f"{setting} max score difference"] = abs(scores - cpu_scores).max()
        row[f"{setting} relative L1"] = np.mean(
            list(map(compute_relative_error, values, cpu_values, strict=True))
        )
    return row


if __name__ == "__main__":
    options = parse_arguments(__doc__, models=["distilbert"], cases=["20:12", "60:4"])
    for model_name in options.models:
        cases = (map(int, case.split(":")) for case in options.cases)
        print_table([compare_devices(model_name, *case, options) for case in cases])
