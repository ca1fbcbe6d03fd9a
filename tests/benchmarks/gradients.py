"""`integrated-gradients` against a captum loop that reaches the same completeness error."""

import captum.attr
import numpy as np
import torch

import classifiers
import corpora
from harness import open_attribution_run, parse_arguments, print_table, time_call
from topiclens_plugins.attribution.integrated_gradients import IntegratedGradients


def run_captum_loop(model, tokenizer, string, tolerance, max_steps):
    """Double the steps from 25 (half captum's default) until the error is within `tolerance`.

    Return the seconds of all attempts, the seconds of the last, and the completeness error.
    """
    encoding = tokenizer(string, return_tensors="pt", return_offsets_mapping=True).to(model.device)
    ids, is_word = encoding["input_ids"], encoding["offset_mapping"][..., 1] > 0
    # An unused token with a zeroed embedding gives the same baseline as `integrated-gradients`.
    unused_token = next(token for token in range(1000, 2000) if token not in ids)
    embeddings = model.get_input_embeddings().weight
    original_embedding = embeddings[unused_token].clone()
    embeddings[unused_token] = 0
    method = captum.attr.LayerIntegratedGradients(
        lambda input_ids: model(input_ids).logits.softmax(-1), model.get_input_embeddings()
    )
    steps, total_seconds = 25, 0.0
    while True:
        seconds, (_, delta) = time_call(
            method.attribute,
            ids,
            torch.where(is_word, unused_token, ids),
            target=1,
            n_steps=steps,
            internal_batch_size=max(1, 2048 // ids.numel()),
            return_convergence_delta=True,
        )
        steps, total_seconds = 2 * steps, total_seconds + seconds
        if abs(delta.item()) <= tolerance or steps > max_steps:
            embeddings[unused_token] = original_embedding
            return total_seconds, seconds, abs(delta.item())


def measure_speedup(name, options):
    source = classifiers.resolve_classifier(name)
    texts = corpora.sample_texts(corpora.read_goemotions(), options.texts, options.seed)
    method = IntegratedGradients()
    with open_attribution_run(texts, source, attribution=method, device=options.device) as (
        run,
        attribute_texts,
    ):
        topiclens_seconds, attributions = time_call(attribute_texts)
    errors = attributions.diagnostics["completeness_error"]
    model, tokenizer = classifiers.load_classifier(source)
    model.to(options.device).requires_grad_(False)
    captum_results = np.array(
        [
            run_captum_loop(model, tokenizer, item.text.string, max(errors), 1600)
            for item in run.sample.items
        ]
    )
    return {
        "model": name,
        "ours s": topiclens_seconds / len(texts),
        "captum s": captum_results[:, 0].mean(),
        "speed-up": captum_results[:, 0].sum() / topiclens_seconds,
        "against the last try alone": captum_results[:, 1].sum() / topiclens_seconds,
        "our steps": attributions.diagnostics["steps"].mean(),
        "our worst error": max(errors),
        "captum worst error": captum_results[:, 2].max(),
    }


if __name__ == "__main__":
    options = parse_arguments(__doc__, models=["distilbert", "distilroberta", "gpt2"], texts=12)
    for model_name in options.models:
        print_table([measure_speedup(model_name, options)])
