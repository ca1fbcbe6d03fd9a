"""Fine-tuning as in the TopEx paper's Appendix D, scaled down for a CPU."""

import numpy as np
import torch
import transformers
from tqdm import tqdm

LEARNING_RATE = 5e-5
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
HAS_BFLOAT16 = DEVICE == "cuda" or torch.cpu._is_avx512_bf16_supported()
# Micro-batches of similar text length reduce padding, and leave the gradient unchanged.
MICRO_BATCH_COUNT = 2


def _tokenize_rows(tokenizer, texts, rows):
    batch_texts = [texts[row] for row in rows]
    return tokenizer(batch_texts, padding=True, truncation=True, return_tensors="pt").to(DEVICE)


def _load_checkpoint(checkpoint, task, max_tokens):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        checkpoint,
        id2label=dict(enumerate(task.labels)),
        label2id={label: index for index, label in enumerate(task.labels)},
        problem_type=f"{'multi' if task.is_multi_label else 'single'}_label_classification",
    )
    max_length = min(max_tokens, model.config.max_position_embeddings)
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint, model_max_length=max_length)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    model.config.pad_token_id = tokenizer.pad_token_id
    # Dropout and embedding updates are slow on a CPU, and have little effect in so few steps.
    model.get_input_embeddings().requires_grad_(False)
    return model.eval().to(DEVICE), tokenizer


def finetune_classifier(checkpoint, texts, targets, task, max_tokens, seed):
    """Return `checkpoint` fine-tuned on `texts`, and its tokenizer.

    `targets` is a boolean array of shape (texts, labels).
    """
    torch.manual_seed(seed)
    model, tokenizer = _load_checkpoint(checkpoint, task, max_tokens)
    labels = torch.tensor(targets, dtype=torch.float32, device=DEVICE)
    labels = labels if task.is_multi_label else labels.argmax(dim=1)

    rng, batches_per_epoch = np.random.default_rng(seed), -(-len(texts) // task.batch_size)
    orders = (rng.permutation(len(texts)) for _ in range(task.epochs))
    batches = [batch for order in orders for batch in np.array_split(order, batches_per_epoch)]
    trainable_parameters = [
        parameter for parameter in model.parameters() if parameter.requires_grad
    ]
    optimiser = torch.optim.Adam(trainable_parameters, LEARNING_RATE, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(
        optimiser, len(batches) // 20, len(batches)
    )
    for batch in tqdm(batches, desc=str(checkpoint), mininterval=20):
        sorted_rows = sorted(batch, key=lambda row: len(texts[row]))
        with torch.autocast(DEVICE, torch.bfloat16, enabled=HAS_BFLOAT16):
            loss = sum(
                model(
                    **_tokenize_rows(tokenizer, texts, micro_batch), labels=labels[micro_batch]
                ).loss
                * len(micro_batch)
                for micro_batch in np.array_split(sorted_rows, MICRO_BATCH_COUNT)
            )
        (loss / len(batch)).backward()
        torch.nn.utils.clip_grad_norm_(trainable_parameters, 1.0)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    return model, tokenizer
