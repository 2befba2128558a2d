"""Fine-tunes distilgpt2 on items of AG News, audits it, and prints each attack's figures.

The model, its records and its references stay in --out, so a second run repeats only the attacks.
"""

import argparse
import json
import logging
import os
from pathlib import Path

import numpy as np
import yaml

import miaudit
from miaudit.config.fine_tuning import FineTuning
from miaudit.data.catalog import CATALOG
from miaudit.data.download import fetch
from miaudit.data.published.news import read_ag_news
from miaudit.models.causal.encoding import Encoder
from miaudit.models.causal.fine_tuning import fine_tune
from miaudit.models.causal.loading import Base, load_tokenizer, with_adapter
from miaudit.training.hardware import choose_device

OVERLAY = Path(__file__).resolve().parent.parent / "configs/news.yaml"
FIGURES = ["attack", "tpr_at_fpr_0.001", "tpr_at_fpr_0.01", "auc"]


def news(data_dir: Path) -> list[str]:
    """Return the distinct items, in random order."""
    paths = [fetch(each, data_dir / "ag_news") for each in CATALOG["ag_news"].downloads]
    return np.random.default_rng(0).permutation(np.unique(read_ag_news(paths).inputs)).tolist()


def make_target(folder: Path, texts: list[str], recipe: FineTuning) -> None:
    base = Base(recipe.base)
    module, tokenizer = base.load(), load_tokenizer(base.folder)
    encoder = Encoder.of(tokenizer, recipe, module.config)
    module = with_adapter(module, recipe.adapter) if recipe.adapter else module
    sequences = [each for text in texts for each in encoder.sequences(text)]
    checkpoint = folder.with_suffix(".pt")
    fine_tune(module.to(choose_device("auto")), sequences, recipe, 0, checkpoint)
    module.save_pretrained(folder)
    checkpoint.unlink(missing_ok=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=["lora", "full"])
    parser.add_argument("--members", type=int, default=1_000)
    parser.add_argument("--references", type=int, default=2)
    parser.add_argument("--out", type=Path, default="results/news")
    parser.add_argument("--data-dir", type=Path, default=os.environ.get("MIAUDIT_DATA_DIR", "data"))
    given = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("miaudit").setLevel(logging.INFO)
    recipes = yaml.safe_load(OVERLAY.read_text("utf-8"))["recipes"]
    recipe = recipes[f"distilgpt2_{given.method}"]["fine_tuning"]
    texts, folder = news(given.data_dir), given.out / f"{given.method}-{given.members}"
    members, nonmembers = texts[: given.members], texts[given.members : 2 * given.members]
    folder.mkdir(parents=True, exist_ok=True)
    for name, own in (("train.jsonl", members), ("held.jsonl", nonmembers)):
        (folder / name).write_text("".join(json.dumps({"text": each}) + "\n" for each in own))
    if not (folder / "model").exists():
        make_target(folder / "model", members, FineTuning(**recipe))
    files = (folder / name for name in ("model", "train.jsonl", "held.jsonl"))
    out = folder / "audit"
    result = miaudit.audit(*files, recipe=recipe, references=given.references, out=out)
    print(result, result.metrics[FIGURES].to_markdown(index=False, floatfmt=".3f"), sep="\n\n")
