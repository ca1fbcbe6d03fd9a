"""A local language model as a classifier. Slow imports are deferred until `load`."""

import attrs

from topiclens import Predictor
from topiclens_plugins.model.huggingface.component import CheckpointOptions
from topiclens_plugins.model.llm import template as _template


@attrs.frozen(kw_only=True)
class Prompt(CheckpointOptions):
    """A causal or encoder-decoder model, scored by the probability of each label's tokens."""

    template: str | None = attrs.field(default=None, metadata={"help": _template.TEMPLATE_HELP})
    chat: bool = attrs.field(
        default=True, metadata={"help": "wrap the prompt in the chat template, if there is one"}
    )

    def load(self, device: str) -> Predictor:
        from topiclens_plugins.model.llm.prompt_predictor import PromptPredictor

        return PromptPredictor(self, device)
