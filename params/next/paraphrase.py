"""Whole-sentence paraphrases by a small language model, which the image paper names as future work."""

from typing import Any

import pandas as pd
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from bertcap.system.cpu_kernels import use_fast_linear
from bertcap.system.progress import batches_of

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# We wrote these examples ourselves, so that the model is shown no caption of the data but the one that it rewrites.
PROMPT = """Say the same in other words.

Sentence: A child in a yellow raincoat is splashing in a puddle.
In other words: A kid wearing a yellow raincoat plays in a puddle.

Sentence: Two horses stand beside a wooden fence.
In other words: There are two horses standing next to a fence made of wood.

Sentence: {caption}
In other words:"""


@torch.inference_mode()
def copies(table: pd.DataFrame) -> pd.DataFrame:
    """One sampled paraphrase of each caption. The model never sees the photo."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer: Any = AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    model: Any = use_fast_linear(AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)).to(device)
    line_ends = [number for number in range(len(tokenizer)) if "\n" in tokenizer.decode([number])]
    written = []
    for captions in batches_of(table["caption"].tolist(), 32, "paraphrasing"):
        prompts = [PROMPT.format(caption=caption.rstrip(" .") + ".") for caption in captions]
        inputs = tokenizer(prompts, return_tensors="pt", padding=True).to(device)
        tokens = model.generate(
            **inputs,
            do_sample=True,
            temperature=0.7,
            top_k=20,
            max_new_tokens=32,
            eos_token_id=[tokenizer.eos_token_id, *line_ends],
            pad_token_id=tokenizer.pad_token_id,
        )
        written += tokenizer.batch_decode(tokens[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    paraphrases = table.assign(caption=[text.strip() for text in written])
    return paraphrases[paraphrases["caption"].str.contains("[a-z]")]
