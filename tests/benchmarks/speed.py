"""The speed of default `partition` against shap, and against the hardware's peak FLOP rate."""

import copy
from contextlib import contextmanager
from unittest import mock

import shap
import torch
import transformers

import classifiers
import corpora
from harness import open_attribution_run, parse_arguments, print_table, time_call
from peers import TunedShap
from topiclens_plugins.model.huggingface.engines import batches
from topiclens_plugins.model.huggingface.engines import packed as _packed
from topiclens_plugins.model.huggingface.engines.flat import FlatNetwork
from topiclens_plugins.model.huggingface.engines.packed import MatrixProduct, PackedNetwork

CORPORA = {
    "goemotions": corpora.read_goemotions,
    "cebab": lambda: corpora.read_cebab()[0],
    "imdb": lambda: corpora.read_imdb()[0],
    "imdb-140": lambda: [text.string for text in corpora.sample_texts_of_length(140, None, 0)],
    "imdb-60": lambda: [text.string for text in corpora.sample_texts_of_length(60, None, 0)],
}


@contextmanager
def count_operations():
    """Yield the counts of tokens and floating-point operations in the executed matrix products."""
    totals = {"tokens": 0, "flops": 0}
    multiply = MatrixProduct.__call__

    def count_product(self, inputs, *buffers):
        outputs = multiply(self, inputs, *buffers)
        totals["flops"] += 2 * inputs.numel() * outputs.shape[1]
        return outputs

    def count_attention(query, key, *args, **kwargs):
        totals["flops"] += 4 * query.numel() * key.shape[2]
        return torch.nn.functional.scaled_dot_product_attention(query, key, *args, **kwargs)

    def patch_network(network):
        def count_tokens(self, batch, original_call=network.__call__):
            totals["tokens"] += len(batch.ids)
            return original_call(self, batch)

        return mock.patch.object(network, "__call__", count_tokens)

    with (
        mock.patch.object(MatrixProduct, "__call__", count_product),
        mock.patch.object(batches, "scaled_dot_product_attention", count_attention),
        patch_network(PackedNetwork),
        patch_network(FlatNetwork),
    ):
        yield totals


def measure_peak_flops(precision, device):
    """Return the peak FLOP/s of a large matrix product at `precision`, by torch or oneDNN."""
    dtype, row_count = getattr(torch, precision), 2048 if device == "cpu" else 65_536
    inputs, weight = (
        torch.randn(size, 768, dtype=dtype, device=device) for size in (row_count, 3072)
    )
    outputs = inputs @ weight.T
    with mock.patch.object(_packed, "_prefers_onednn", return_value=True):
        packed = MatrixProduct(dtype, (weight, weight[:, 0]))
    kernels = (lambda: torch.mm(inputs, weight.T, out=outputs), lambda: packed(inputs))
    min_seconds = min(
        time_call(lambda kernel=kernel: kernel()[0, 0].item())[0]
        for kernel in kernels
        for _ in range(15)
    )
    return 2 * inputs.numel() * len(weight) / min_seconds


def select_by_length(strings, count):
    """Return `count` of `strings`, evenly spaced in order of length."""
    sorted_strings = sorted(strings, key=len)
    return [sorted_strings[int((index + 0.5) * len(strings) / count)] for index in range(count)]


def measure_speed(name, corpus, text_count, shap_text_count, options):
    source = classifiers.resolve_classifier(name)
    model, tokenizer = classifiers.load_classifier(source)
    shap_dtype = torch.float32 if options.device == "cpu" else torch.float16
    explainer = TunedShap(model.to(options.device, shap_dtype), tokenizer)
    explainer.explain_text("A first call compiles shap's kernels.")
    texts = corpora.sample_texts(CORPORA[corpus](), text_count, options.seed)
    text_count = len(texts)  # the corpus can have fewer
    overrides = {"model.precision": options.precision}
    with open_attribution_run(texts, source, device=options.device, set=overrides) as (
        run,
        attribute_texts,
    ):
        strings = [item.text.string for item in run.sample.items]
        engines = run.models[0].predictor.engines
        precision = (engines.fast if corpus == "goemotions" else engines.rough).precision
        with count_operations() as totals:
            partition_seconds, _ = time_call(attribute_texts)
    peak_flops = measure_peak_flops(precision, options.device)
    explainer.token_count = 0
    shap_seconds = {
        string: time_call(explainer.explain_text, string)[0]
        for string in select_by_length(strings, shap_text_count)
    }
    mean_shap_seconds = sum(shap_seconds.values()) / len(shap_seconds)
    row = {
        "model": name,
        "texts": f"{text_count} {corpus}",
        "words": sum(len(item.text) for item in run.sample.items) // text_count,
        "precision": precision,
        "ours s": partition_seconds / text_count,
        "tuned shap s": mean_shap_seconds,
        "speed-up": mean_shap_seconds * text_count / partition_seconds,
        "our tokens": totals["tokens"] // text_count,
        "shap tokens": explainer.token_count // len(shap_seconds),
        "GFLOP/s": totals["flops"] / partition_seconds / 1e9,
        "of peak": totals["flops"] / partition_seconds / peak_flops,
    }
    if options.documented:  # the usage in shap's documentation, which is slow
        subset = select_by_length(list(shap_seconds), options.documented)
        pipeline = transformers.pipeline(
            "text-classification",
            model,
            tokenizer=copy.deepcopy(tokenizer),
            top_k=None,
            device=options.device,
        )
        seconds, _ = time_call(shap.Explainer(pipeline), subset, silent=True)
        row["recipe / tuned"] = seconds / sum(shap_seconds[string] for string in subset)
    return row


if __name__ == "__main__":
    options = parse_arguments(
        __doc__,
        models=["distilbert", "distilroberta", "gpt2", "modernbert", "deberta-v3", "smollm2"],
        # corpus:text_count:shap_text_count
        corpora=["goemotions:60:6", "imdb-60:12:1", "imdb-140:3:1"],
        documented=0,
        precision="auto",
    )
    rows = []
    for model_name in options.models:
        for corpus_name, *sizes in (spec.split(":") for spec in options.corpora):
            rows.append(measure_speed(model_name, corpus_name, *map(int, sizes), options))
            print_table(rows[-1:])
    print()
    print_table(rows)
