"""`prompt` against a batched transformers loop: 200 short texts under a long prompt."""

import numpy as np
import torch
import transformers

import corpora
from harness import parse_arguments, print_table, time_call
from topiclens_plugins.model.llm.prompt import Prompt

LABELS = ("Yes", "No")
RULE = "Rule {}: judge what the writer feels, and not what the comment is about.\n"
TEMPLATE = (
    "You sort comments from a forum by their mood. Read these rules with care.\n"
    + "".join(map(RULE.format, range(1, 9)))
    + "Is the comment below a happy one? Answer Yes or No.\n\nComment: {text}"
)


def score_with_transformers(model, tokenizer, texts, batch_size=16):
    """Score `texts` in length-sorted batches, from last-token logits. Each label is one token."""
    conversations = [[{"role": "user", "content": TEMPLATE.format(text=text)}] for text in texts]
    prompts = tokenizer.apply_chat_template(
        conversations, tokenize=False, add_generation_prompt=True
    )
    columns = [tokenizer.encode(label)[0] for label in LABELS]
    order, scores = (
        np.argsort(list(map(len, prompts))),
        np.empty((len(texts), len(LABELS))),
    )
    for rows in np.array_split(order, len(texts) // batch_size):
        inputs = tokenizer([prompts[row] for row in rows], padding=True, return_tensors="pt")
        with torch.inference_mode():
            logits = model(**inputs.to(model.device), logits_to_keep=1, use_cache=False).logits
        scores[rows] = logits[:, -1, columns].softmax(dim=1).cpu()
    return scores


if __name__ == "__main__":
    options = parse_arguments(__doc__, model="HuggingFaceTB/SmolLM2-135M-Instruct", texts=200)
    comments = corpora.sample_texts(corpora.read_goemotions(), options.texts, options.seed)
    model_config = Prompt(
        source=options.model, labels=LABELS, template=TEMPLATE, precision="float32"
    )
    prompt_seconds, actual = time_call(model_config.load(options.device).predict, comments)
    reference_model = transformers.AutoModelForCausalLM.from_pretrained(
        options.model, dtype=torch.float32
    )
    reference_tokenizer = transformers.AutoTokenizer.from_pretrained(
        options.model, padding_side="left"
    )
    loop_seconds, expected = time_call(
        score_with_transformers, reference_model.to(options.device), reference_tokenizer, comments
    )
    empty_conversation = [{"role": "user", "content": TEMPLATE.format(text="")}]
    row = {
        "prompt tokens": len(
            reference_tokenizer.apply_chat_template(empty_conversation, return_dict=False)
        )
    }
    row |= {
        "ours s": prompt_seconds,
        "loop s": loop_seconds,
        "speed-up": loop_seconds / prompt_seconds,
    }
    print_table([row | {"largest gap": abs(actual - expected).max()}])
