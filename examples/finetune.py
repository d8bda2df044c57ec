"""Fine-tunes a causal language model with Hugging Face's Trainer. Nothing in it knows of allready.

allready launch --with transformers --with accelerate --hf distilbert/distilgpt2 --data corpus.txt \
    examples/finetune.py distilbert/distilgpt2 corpus.txt
"""

import argparse
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments
from transformers.trainer_utils import get_last_checkpoint

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("text", type=Path)
parser.add_argument("--steps", type=int, default=100)
parser.add_argument("--save-every", type=int, default=20)
options = parser.parse_args()

tokens = AutoTokenizer.from_pretrained(options.model)(options.text.read_text())["input_ids"]
blocks = torch.tensor(tokens[: len(tokens) // 16 * 16]).view(-1, 16)
arguments = TrainingArguments(
    "out",
    max_steps=options.steps,
    save_steps=options.save_every,
    logging_steps=1,
    per_device_train_batch_size=1,
    use_cpu=not torch.cuda.is_available(),
    report_to="none",
)
samples = [{"input_ids": block, "labels": block} for block in blocks]
trainer = Trainer(AutoModelForCausalLM.from_pretrained(options.model), arguments, train_dataset=samples)
last = get_last_checkpoint("out") if Path("out").is_dir() else None
print(f"starting from {last or 'the pretrained model'}")
trainer.train(resume_from_checkpoint=last)
