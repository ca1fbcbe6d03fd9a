"""A loaded language model with its prompt."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np
import torch
import transformers

from topiclens import (
    Fingerprint,
    Floats,
    PredictorAttributes,
    TopiclensError,
    Variants,
    digest,
)
from topiclens.toolkit import listing
from topiclens_plugins.common import checkpoint
from topiclens_plugins.common.device import is_slow, resolve_device
from topiclens_plugins.model.common import identity
from topiclens_plugins.model.common.activation import (
    apply_activation,
    apply_tensor_activation,
    resolve_activation,
)
from topiclens_plugins.model.common.options import digest_function, load_preprocess
from topiclens_plugins.model.huggingface.component import digest_checkpoint
from topiclens_plugins.model.huggingface.engines.base import Engine, is_causal
from topiclens_plugins.model.huggingface.engines.batches import Ids
from topiclens_plugins.model.huggingface.engines.selection import Engines, select_engines
from topiclens_plugins.model.huggingface.predictor import count_positions, resolve_max_length
from topiclens_plugins.model.llm.continuations import (
    CausalEngine,
    Continuations,
    EncoderDecoderEngine,
)
from topiclens_plugins.model.llm.template import Template, build_mass_note

if TYPE_CHECKING:
    from topiclens_plugins.model.llm.prompt import Prompt

# A chat template may print today's date, which would change the scores daily. transformers passes
# no function to a template, so a macro overrides `strftime_now`.
_FIXED_CLOCK = (
    "{% macro strftime_now(format) %}{{ format|replace('%-', '%')"
    + "".join(
        f"|replace('%{code}', '{datetime(2025, 1, 1):%{code}}')" for code in "aAbBdeFHIjmMpSTyY"
    )
    + " }}{% endmacro -%}"
)
# Predictors with the same checkpoint share one module while any of them is alive.
_MODEL_CACHE: WeakValueDictionary[tuple[object, ...], Any] = WeakValueDictionary()


def _load_language_model(options: Prompt, device: str) -> Any:
    source, revision, trust_remote_code = (
        str(options.source),
        options.revision,
        options.trust_remote_code,
    )
    key = source, digest_checkpoint(source, revision, "config.json"), trust_remote_code, device
    if (module := _MODEL_CACHE.get(key)) is not None:
        return module
    with checkpoint.wrap_load_errors(source):
        hub_arguments = {"revision": revision, "trust_remote_code": trust_remote_code}
        config = transformers.AutoConfig.from_pretrained(source, **hub_arguments)
        class_name = (
            "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"
        )
        module, loading_info = getattr(transformers, class_name).from_pretrained(
            source, dtype=torch.float32, output_loading_info=True, **hub_arguments
        )
    if loading_info["missing_keys"] or not (
        is_causal(module) or getattr(config, "is_decoder", True) or config.is_encoder_decoder
    ):
        raise TopiclensError(
            f"{source!r} is not trained to continue a text. For a classifier, drop prompt:."
        )
    _MODEL_CACHE[key] = module = module.to(resolve_device(device)).eval().requires_grad_(False)
    return module


class PromptPredictor(PredictorAttributes):
    problem = "single-label"

    def __init__(self, options: Prompt, device: str) -> None:
        self.labels, self._template = options.labels, Template(options.template, options.labels)
        self.activation = resolve_activation(options.activation, "softmax", is_fixed=True)
        module = _load_language_model(options, device)
        self._tokenizer = tokenizer = checkpoint.load_tokenizer(
            options.tokenizer or str(options.source),
            None if options.tokenizer else options.revision,
            options.trust_remote_code,
        )
        self.truncation_side = "left" if options.truncation_side == "left" else "right"
        self.is_slow = is_slow(module)
        self._is_causal = not module.config.is_encoder_decoder
        self._is_chat = options.chat and bool(tokenizer.chat_template)
        self._preprocess = load_preprocess(options)
        label_ids = self._tokenize_labels()
        self._continuations = Continuations(label_ids)
        max_length = resolve_max_length(
            count_positions(module), tokenizer.model_max_length, options.max_length
        )
        self._max_prompt_tokens = max_length - (
            max(map(len, label_ids)) - 1 if self._is_causal else 0
        )
        if not self.fits(""):
            raise TopiclensError(
                f"The prompt alone is over the {max_length:,} tokens that the model reads."
            )

        is_unmodified = identity.is_unmodified(module, tokenizer)
        self._reference: CausalEngine | EncoderDecoderEngine
        if self._is_causal:
            self._reference = CausalEngine(
                module, tokenizer, options.batch_tokens, self._continuations
            )
            self.engines = select_engines(
                self._reference,
                options.precision,
                is_unmodified,
                self._build_inputs,
                lambda logits: apply_tensor_activation(logits, "softmax"),
                max_length,
            )
        else:
            self._reference = EncoderDecoderEngine(
                module, options.batch_tokens, self._continuations
            )
            self.engines = Engines(self._reference, self._reference, self._reference)
        settings = (
            self._build_prompt("\0"),
            self._template.template,
            label_ids,
            max_length,
            self.engines.settings,
        )
        preprocess_digest = digest_function(options.preprocess, self._preprocess)
        self.fingerprint = Fingerprint(
            digest(identity.digest_model(module, tokenizer), settings, preprocess_digest),
            conclusive=is_unmodified and not self._preprocess,
            pins=checkpoint.get_hub_revision_pin(options.source, options.revision)
            | self.engines.pins,
        )

    def _build_prompt(self, text: str) -> str:
        prompt = self._template.render_prompt(text)
        if not self._is_chat:
            return prompt.rstrip(" ")  # a token includes its leading space
        return str(
            self._tokenizer.apply_chat_template(
                [{"role": "user", "content": prompt}],
                tokenize=False,
                add_generation_prompt=True,
                enable_thinking=False,
                chat_template=_FIXED_CLOCK + self._tokenizer.get_chat_template(),
            )
        )

    def _encode_prompts(self, prompts: list[str]) -> list[Ids]:
        encoded = self._tokenizer(prompts, add_special_tokens=not self._is_chat, verbose=False)
        start_id = self._tokenizer.bos_token_id or self._tokenizer.eos_token_id or 0
        return [tuple(ids or [start_id]) for ids in encoded["input_ids"]]

    def _tokenize_texts(self, texts: list[str]) -> list[Ids]:
        preprocessed = map(self._preprocess, texts) if self._preprocess else texts
        return self._encode_prompts(list(map(self._build_prompt, preprocessed)))

    def _build_inputs(self, texts: list[str]) -> list[Ids]:
        return [ids[-self._max_prompt_tokens :] for ids in self._tokenize_texts(texts)]

    def _tokenize_labels(self) -> list[Ids]:
        """Return each label's token ids, as they are tokenized after the prompt in one string."""
        if not self._is_causal:
            encoded = self._tokenizer(list(self.labels), add_special_tokens=False)["input_ids"]
            label_ids = list(map(tuple, encoded))
        else:
            prompt = self._build_prompt("text")
            separator = "" if self._is_chat or prompt[-1].isspace() else " "
            prompt_ids, *full_sequences = self._encode_prompts(
                [prompt, *(prompt + separator + label for label in self.labels)]
            )
            if any(ids[: len(prompt_ids)] != prompt_ids for ids in full_sequences):
                raise TopiclensError(
                    "The end of the template merges with a label into one token. End it in another "
                    "way, such as with a colon."
                )
            label_ids = [ids[len(prompt_ids) :] for ids in full_sequences]
        if len(set(label_ids)) < len(label_ids) or not all(label_ids):
            raise TopiclensError(f"The model cannot distinguish the labels {listing(self.labels)}.")
        return label_ids

    def fits(self, text: str) -> bool:
        return len(self._tokenize_texts([text])[0]) <= self._max_prompt_tokens

    def notes(self, texts: list[str]) -> Iterator[str]:
        self._template.check_placeholders(texts)
        mass = (
            np.exp(self._compute_log_probabilities(self.engines.exact, texts))
            .sum(axis=1)
            .clip(max=1)
            .mean()
        )
        with torch.inference_mode():
            first_ids = torch.tensor(self._build_inputs(texts[:1]), device=self._reference.device)
            top_answer = self._tokenizer.decode(self._reference.forward(first_ids).argmax())
        yield build_mass_note(float(mass), top_answer)
        yield from self.engines.get_notes() if self._is_causal else ()

    def predict(self, texts: list[str]) -> Floats:
        return self._compute_scores(self.engines.exact, texts)

    def predict_variants(self, requests: Sequence[Variants]) -> Floats:
        return self.engines.score_variants(requests, self._compute_scores)

    def _compute_log_probabilities(self, engine: Engine, texts: list[str]) -> Floats:
        # Only a variant can be too long: deleting a word may split the next into more tokens.
        logits = engine.compute_logits(self._reference.build_sequences(self._build_inputs(texts)))
        return np.asarray(self._continuations.sum_log_probabilities(logits))

    def _compute_scores(self, engine: Engine, texts: list[str]) -> Floats:
        return apply_activation(self._compute_log_probabilities(engine, texts), self.activation)
