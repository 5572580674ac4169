"""Fine-tune a model on the pairs that `runahead export` wrote.

Usage: train.py MODEL PAIRS FOLDER. Training goes on from the last checkpoint in FOLDER, if any.
"""

import json
import sys
from itertools import pairwise
from pathlib import Path
from typing import Any

from datasets import Dataset
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import SFTConfig, SFTTrainer

EPOCHS = 2
LEARNING_RATE = 5e-4


def conversations(pairs: Path) -> list[Any]:
    """Return the last pair of each run.

    A run's earlier pairs are the beginnings of its last one. So one pass over that, with a loss on
    every answer in it, teaches them all.
    """
    lines = pairs.read_text(encoding="utf-8").splitlines()
    every: list[list[Any]] = [json.loads(line)["messages"] for line in lines]
    every.append([])
    return [one for one, after in pairwise(every) if after[: len(one)] != one]


def encoded(messages: list[Any], tokenizer: Any) -> dict[str, list[int]]:
    # llama.cpp also hands a call's arguments to the template as an object.
    for message in messages:
        for call in message.get("tool_calls", []):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    tokens = tokenizer.apply_chat_template(
        messages, return_dict=True, return_assistant_tokens_mask=True
    )
    return {name: tokens[name] for name in ("input_ids", "assistant_masks")}


def with_lower_half_frozen(name: str) -> Any:
    """Load the model. Training only its upper layers saves a third of the time."""
    model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    layers = model.model.layers
    for part in (model.model.embed_tokens, layers[: len(layers) // 2]):
        part.requires_grad_(False)
    return model


def main(model: str, pairs: Path, folder: Path) -> None:
    tokenizer = AutoTokenizer.from_pretrained(model)
    tokenizer.chat_template = Path(__file__).with_name("template.jinja").read_text(encoding="utf-8")
    rows = [encoded(messages, tokenizer) for messages in conversations(pairs)]
    print(f"{len(rows)} runs, with {sum(len(row['input_ids']) for row in rows)} tokens", flush=True)
    config = SFTConfig(
        output_dir=str(folder),
        num_train_epochs=EPOCHS,
        learning_rate=LEARNING_RATE,
        warmup_steps=5,
        per_device_train_batch_size=1,
        max_length=None,
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
        logging_steps=5,
        save_steps=20,
        save_total_limit=1,
        report_to="none",
    )
    trainer = SFTTrainer(
        with_lower_half_frozen(model), config, train_dataset=Dataset.from_list(rows)
    )
    trainer.train(resume_from_checkpoint=any(folder.glob("checkpoint-*")))
    trainer.save_model(str(folder))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
