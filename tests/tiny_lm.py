"""A tiny transformer and its tokenizer, built from configs, and texts for it to memorise."""

import json

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from miaudit.config.fine_tuning import FineTuning
from miaudit.models.causal.encoding import Encoder
from miaudit.models.causal.loading import Base
from miaudit.models.causal.model import Tuner

WORDS = [consonant + vowel for consonant in "bdfgklmnprst" for vowel in "aeiou"]
TEMPLATE = (
    "{% for m in messages %}<{{ m.role }}> {{ m.content }} <end> {% endfor %}"
    "{% if add_generation_prompt %}<assistant> {% endif %}"
)
LORA = {"r": 8, "lora_alpha": 32, "target_modules": "all-linear"}
RECIPE = {"epochs": 5, "batch_size": 32, "learning_rate": 0.01}


def make_tokenizer(*more):
    words = ["<end>", "<unknown>", "<user>", "<assistant>", "<system>", *WORDS, *more]
    backend = Tokenizer(models.WordLevel({w: i for i, w in enumerate(words)}, "<unknown>"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    backend.decoder = decoders.WordPiece(cleanup=False)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<end>", pad_token="<end>", chat_template=TEMPLATE
    )


def make_gpt(**changes):
    torch.manual_seed(0)
    sizes = {"n_embd": 32, "n_layer": 1, "n_head": 2, "n_positions": 32, "vocab_size": 65}
    quiet = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0, "initializer_range": 0.1}
    config = transformers.GPT2Config(bos_token_id=0, eos_token_id=0, **sizes | quiet | changes)
    return transformers.GPT2LMHeadModel(config).eval()


def make_texts(count, seed, lengths=(10, 16)):
    rng = np.random.default_rng(seed)
    return [" ".join(rng.choice(WORDS, length)) for length in rng.integers(*lengths, count)]


def tuner(base=None, **recipe):
    base = Base(base or make_gpt())
    return Tuner(base, Encoder.of(make_tokenizer(), FineTuning(**RECIPE | recipe), base.config))


def tuned(texts, base=None, checkpoint=None, **recipe):
    return tuner(base, **recipe).train(texts, None, 0, torch.device("cpu"), checkpoint).native


def save(module, folder):
    module.save_pretrained(folder)
    make_tokenizer().save_pretrained(folder)
    return folder


def write_jsonl(path, records):
    rows = ({"text": each} if isinstance(each, str) else each for each in records)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")
    return path


def chat(*contents):
    roles = ["user", "assistant"] * len(contents)
    return {"messages": [{"role": r, "content": c} for r, c in zip(roles, contents, strict=False)]}
