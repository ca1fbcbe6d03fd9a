"""Loading a saved PEFT adapter onto its base model."""

import copy
import re
from typing import Any

import peft
import torch
import transformers
from transformers.utils.hub import has_file

from topiclens import TopiclensError
from topiclens_plugins.common import checkpoint

_WRAPPER_PATTERN = re.compile(r"^base_model\.(model\.)?|\.base_layer|\.token_adapter")
# PEFT saves resized embeddings that were also trained under two names, and expects only one.
_DUPLICATE_KEY_MAPPING = {r"\.modules_to_save\.weight$": ".weight"}


def load_adapter(source: str, revision: str | None, trust_remote_code: bool) -> tuple[Any, bool]:
    """Return the classifier of the adapter `source`, and whether its config describes its head.

    An adapter saves a head's weights, but neither its labels nor its `problem_type`.
    """
    adapter_config = peft.PeftConfig.from_pretrained(source, revision=revision)
    if adapter_config.task_type not in (None, "SEQ_CLS"):
        raise TopiclensError(
            f"{source!r} is an adapter for {adapter_config.task_type}. Use a sequence classifier."
        )
    base_name = str(adapter_config.base_model_name_or_path)
    has_config = has_file(source, "config.json", revision=revision)
    if has_config:
        config = checkpoint.load_config(source, revision, trust_remote_code)
    else:
        config = checkpoint.load_config(base_name, adapter_config.revision, trust_remote_code)

    weights = peft.load_peft_weights(source, device="cpu", revision=revision)
    row_counts = {
        _WRAPPER_PATTERN.sub("", name): len(tensor)
        for name, tensor in weights.items()
        if tensor.ndim
    }
    embedding_key, head_key = _find_embedding_and_head_keys(config, trust_remote_code)
    if embedding_key in row_counts:
        config.get_text_config().vocab_size = row_counts[embedding_key]
    has_head_config = head_key not in row_counts or (
        has_config and config.num_labels == row_counts[head_key]
    )
    if not has_head_config:
        config.id2label = {index: f"LABEL_{index}" for index in range(row_counts[head_key])}
        config.label2id = config.problem_type = None

    base, missing_keys = checkpoint.load_weights(
        base_name, config, adapter_config.revision, trust_remote_code
    )
    if adapter_config.auto_mapping:
        checkpoint.check_classes(source, [adapter_config.auto_mapping["base_model_class"]], base)
    if head_key not in row_counts:
        checkpoint.check_classes(base_name, config.architectures or [], base)
    checkpoint.check_weights_trained(source, missing_keys - row_counts.keys())
    try:
        model = peft.PeftModel.from_pretrained(
            base,
            source,
            revision=revision,
            key_mapping=None
            if adapter_config.is_prompt_learning
            else _DUPLICATE_KEY_MAPPING,  # PEFT maps no prompt
            strict_adapter_check="error",
        )
    except (KeyError, RuntimeError) as error:
        raise TopiclensError(
            f"The adapter {source!r} does not fit its base model {base_name!r}: {error}"
        ) from error
    return model, has_head_config


def _find_embedding_and_head_keys(config: Any, trust_remote_code: bool) -> tuple[str, str]:
    """Return the state-dict keys of the word embeddings and of the output layer for `config`."""
    with torch.device("meta"):
        meta_model = transformers.AutoModelForSequenceClassification.from_config(
            copy.deepcopy(config), trust_remote_code=trust_remote_code
        )
    weight_keys = {layer: f"{name}.weight" for name, layer in meta_model.named_modules()}
    heads = [
        layer
        for layer in weight_keys
        if isinstance(layer, torch.nn.Linear) and layer.out_features == config.num_labels
    ]
    return weight_keys[meta_model.get_input_embeddings()], weight_keys[heads[-1]]
