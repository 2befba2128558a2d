"""Causal language models: their tokens, their scores, their fine-tuning and their files."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from helpers import ROOT
from tiny_lm import (
    LORA,
    TEMPLATE,
    chat,
    make_gpt,
    make_texts,
    make_tokenizer,
    tuned,
    write_jsonl,
)

from miaudit import AuditError
from miaudit.config.audit import AuditSettings
from miaudit.config.fine_tuning import FineTuning
from miaudit.data.texts import as_texts
from miaudit.models.causal import fine_tuning, scoring
from miaudit.models.causal.encoding import Encoder
from miaudit.models.causal.model import CausalModel
from miaudit.models.causal.recorded import recorded_settings
from miaudit.records.texts import read_text_source

TOKENIZER = make_tokenizer()


def opened(module, tokenizer=TOKENIZER, **recipe):
    model = CausalModel(module)
    model.encoder = Encoder.of(tokenizer, FineTuning(**recipe), module.config)
    return model


def own_log_p(module, ids):
    with torch.no_grad():
        return module(input_ids=torch.tensor([ids])).logits[0, :-1].double().log_softmax(1)


def capped_gemma():
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "head_dim": 8}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    config = transformers.Gemma2Config(
        vocab_size=65, final_logit_softcapping=0.5, initializer_range=0.5, **sizes, **heads
    )
    return transformers.Gemma2ForCausalLM(config).eval()


@pytest.mark.parametrize("onednn", [False, True][: 1 + torch.backends.mkldnn.is_available()])
@pytest.mark.parametrize("build", [make_gpt, capped_gemma])
def test_each_text_gets_the_models_own_loss(build, onednn, monkeypatch):
    monkeypatch.setattr(scoring, "uses_onednn", lambda _: onednn)
    monkeypatch.setattr(scoring, "MOST_LOGITS", 65 * 17)
    monkeypatch.setattr(scoring, "MOST_COPIED_WEIGHTS", 500)
    monkeypatch.setattr(scoring, "TOKENS_A_BATCH", 90)
    module, texts = build(), make_texts(12, 0, (2, 30))
    for text, signals in zip(texts, opened(module).predict_batch(texts), strict=True):
        ids = torch.tensor([TOKENIZER(text)["input_ids"]])
        assert -signals[:, 0].mean() == pytest.approx(module(ids, labels=ids).loss.item(), abs=1e-5)
        log_p = own_log_p(module, ids[0].tolist())
        mean = (log_p.exp() * log_p).sum(1)
        deviation = ((log_p.exp() * log_p**2).sum(1) - mean**2).sqrt()
        assert signals[:, 1:] == pytest.approx(np.c_[log_p.amax(1), mean, deviation], abs=1e-4)


def test_a_long_text_is_cut_or_split():
    module, (text,) = make_gpt(), make_texts(1, 0, (70, 71))
    ids = TOKENIZER(text)["input_ids"]
    blocks = [ids[:32], ids[31:63], ids[62:]]
    wanted = np.concatenate([own_log_p(module, b)[range(len(b) - 1), b[1:]] for b in blocks])
    for recipe, count in (({}, 31), ({"max_tokens": 9}, 8), ({"long_texts": "split"}, 69)):
        (signals,) = opened(module, **recipe).predict_batch([text])
        assert signals[:, 0] == pytest.approx(wanted[:count], abs=1e-5)


def test_a_live_model_is_scored_in_float32_and_left_as_it_was():
    module, texts = make_gpt(resid_pdrop=0.5).bfloat16().train(), make_texts(3, 0)
    found = opened(module).predict_batch(texts)
    assert (module.dtype, module.training) == (torch.bfloat16, True)
    wanted = opened(module.float().eval()).predict_batch(texts)
    assert np.array_equal(np.concatenate(found), np.concatenate(wanted))


MARKED = (
    "{% for m in messages %}<{{ m.role }}> {% if m.role == 'assistant' %}{% generation %}"
    "{{ m.content }}{% endgeneration %}{% else %}{{ m.content }}{% endif %} <end> {% endfor %}"
)
LAST_DIFFERS = TEMPLATE.replace("{{ m.content }}", "{{ m.content }}{{ ' tu' if loop.last }}")
CHAT = chat("ba be", "di do", "fa", "ga")


@pytest.mark.parametrize(
    ("record", "template", "recipe", "scored"),
    [
        ("ba be bi", None, {}, "be bi"),
        ("ba be", None, {"start_token": True, "end_token": True}, "ba be <end>"),
        ({"prompt": "ba be", "completion": " di do"}, None, {}, "di do"),
        ({"prompt": "ba be", "completion": " di"}, None, {"scored": "all"}, "be di"),
        (CHAT, TEMPLATE, {}, "di do <end> ga <end>"),
        (CHAT, MARKED, {}, "di do ga"),
        (CHAT, LAST_DIFFERS, {}, "di do ga"),
        (chat("ba", "di"), TEMPLATE, {"scored": "all"}, "ba <end> <assistant> di <end>"),
    ],
)
def test_only_the_tokens_that_training_scored_are_scored(record, template, recipe, scored):
    tokenizer = make_tokenizer()
    tokenizer.chat_template = template
    model = opened(make_gpt(), tokenizer, **recipe)
    assert model.texts([record]) == [scored]
    ids, mask = map(torch.tensor, model.encoder.seen(record))
    loss = model.native(ids[None], labels=ids.masked_fill(~mask, -100)[None]).loss.item()
    assert -model.predict_batch([record])[0][:, 0].mean() == pytest.approx(loss, abs=1e-5)


def test_fine_tuning_resumes_to_the_same_weights(tmp_path, monkeypatch):
    texts, base = make_texts(20, 0), make_gpt(resid_pdrop=0.1)
    recipe = {"epochs": 2, "batch_size": 8, "adapter": LORA, "checkpoint": tmp_path / "c.pt"}
    whole, steps, step = tuned(texts, base, **recipe), [], fine_tuning._add_gradients

    def interrupted(*arguments):
        steps.append(step(*arguments))
        if len(steps) == 4:
            raise KeyboardInterrupt

    monkeypatch.setattr(fine_tuning, "_add_gradients", interrupted)
    monkeypatch.setattr(fine_tuning, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(fine_tuning, "TRAINING_A_SAVE", 0)
    with pytest.raises(KeyboardInterrupt):
        tuned(texts, base, **recipe)
    resumed = tuned(texts, base, **recipe)
    assert len(steps) == 4 + 3
    assert all(map(torch.equal, whole.parameters(), resumed.parameters()))


@pytest.mark.parametrize(("schedule", "warmup"), [("linear", 0), ("cosine", 3)])
def test_the_trainers_recipe_is_read_and_trains_the_same_model(tmp_path, schedule, warmup):
    """Every step has all the texts, so that their order does not matter."""
    texts, module = make_texts(12, 0, (9, 10)), make_gpt()
    arguments = transformers.TrainingArguments(
        tmp_path,
        num_train_epochs=10,
        learning_rate=0.003,
        per_device_train_batch_size=4,
        gradient_accumulation_steps=3,
        lr_scheduler_type=schedule,
        warmup_steps=warmup,
        logging_steps=2,
        use_cpu=True,
        disable_tqdm=True,
    )
    rows = [{"input_ids": ids, "labels": [-100, *ids[1:]]} for ids in TOKENIZER(texts)["input_ids"]]
    transformers.Trainer(module, arguments, train_dataset=rows).train()
    recorded = recorded_settings(tmp_path, len(texts))
    wanted = {"epochs": 10, "batch_size": 12, "learning_rate": 0.003, "stop_at": 1}
    assert recorded == wanted | {"schedule": schedule, "warmup": warmup / 10}
    theirs, ours = (opened(m).predict_batch(texts) for m in (module, tuned(texts, **recorded)))
    assert np.concatenate(ours) == pytest.approx(np.concatenate(theirs), abs=2e-3)


def read(source, **settings):
    return as_texts(read_text_source(source, "members", AuditSettings(**settings)).inputs)


AWKWARD = [" NA", "null", 'say "hi", twice\nthen\u2028go ', "'tis; 007", "Köln\t€"]


@pytest.mark.parametrize(
    "records",
    [AWKWARD, [{"prompt": t, "completion": f" {t}"} for t in AWKWARD], [chat(*AWKWARD)]],
    ids=["texts", "completions", "chats"],
)
def test_every_format_gives_the_records_exactly(tmp_path, records):
    frame = pd.read_json(write_jsonl(tmp_path / "t.jsonl", records), lines=True, dtype=False)
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_json(tmp_path / "t.json", orient="records", indent=1)
    cells = frame.map(lambda cell: cell if isinstance(cell, str) else json.dumps(cell))
    cells.to_csv(tmp_path / "t.csv", index=False)
    cells.to_csv(tmp_path / "indexed.csv.gz", sep=";")
    for source in [records, frame, *tmp_path.iterdir()]:
        assert read(source) == records, source


def test_a_text_file_has_a_text_on_each_line(tmp_path):
    (tmp_path / "t.txt").write_bytes(b"\xef\xbb\xbfa, b \r\n\r\nc\x0cd")
    assert read(tmp_path / "t.txt") == ["a, b ", "c\x0cd"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.jsonl", '{"text": "a"}\n{"text": "b"', "line 2 is not JSON"),
        ("t.jsonl", '{"text": "a"}\n{"txet": "b"}', "record 2, in text: the text is missing"),
        ("t.jsonl", '{"q": "a", "a": "b"}', "--text A,B"),
        ("t.jsonl", '{"messages": [{"role": "user"}]}', "lacks its `role` or its `content`"),
        ("t.jsonl", "", "has no records"),
        ("t.csv", "id,text\n1,a, b\n", "line 2 is not CSV"),
        ("t.csv", "1,a\n2,b\n", "--columns"),
        ("t.docx", "a", "texts are read from"),
    ],
)
def test_a_faulty_file_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(AuditError, match=message):
        read(tmp_path / name)


@pytest.mark.slow
def test_a_large_vocabulary_and_long_texts_need_little_memory():
    command = [sys.executable, "-c", "import language; print(language.extra_gigabytes())"]
    found = subprocess.run(command, cwd=ROOT / "benchmarks", capture_output=True, check=True)
    assert float(found.stdout) < 1
