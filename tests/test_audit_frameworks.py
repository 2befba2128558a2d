"""Models and records as their owners hold them: CatBoost, torch's data sets, Hugging Face."""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from auditing import audit, by_row, noisy, people
from catboost import CatBoostClassifier, CatBoostRanker, CatBoostRegressor
from PIL import Image
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from torch.utils import data

from miaudit import AuditError
from miaudit.config.audit import AuditSettings
from miaudit.data.torch_datasets import read_dataset
from miaudit.models.opening import open_model
from miaudit.records.sources import read_source

MEMBERS, OTHERS = noisy(size=100)
SMALL = {"iterations": 10, "depth": 4, "allow_writing_files": False, "verbose": 0}
FEATURES = ["age", "pay", "town", "zip"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("as_file", [False, True])
@pytest.mark.parametrize(
    ("model", "label"),
    [
        (CatBoostClassifier(**SMALL, class_weights={"ill": 1, "well": 3}), "outcome"),
        (CatBoostClassifier(**SMALL, loss_function="MultiClassOneVsAll"), "town"),
        (CatBoostRegressor(**SMALL, loss_function="Poisson"), "age"),
        (CatBoostRegressor(**SMALL | {"iterations": 300}, early_stopping_rounds=2), "age"),
    ],
)
def test_catboosts_recipe_repeats_its_model(model, label, as_file):
    frame, others = people(150)
    names, weights = [name for name in FEATURES if name != label], np.linspace(0.5, 2, 150)
    stops = (
        {"eval_set": (others[names], others[label])} if model.get_param("iterations") > 10 else {}
    )
    words = [name for name in ("town", "zip") if name != label]
    model.fit(frame[names], frame[label], cat_features=words, sample_weight=weights, **stops)
    model.save_model("m.cbm")
    target = open_model("m.cbm" if as_file else model)
    wanted = getattr(model, "predict_proba", model.predict)(others[names])
    np.testing.assert_allclose(target.predict(others[names]).squeeze(), wanted)
    again = target.training_function().train(frame[names], frame[label].to_numpy(), 1, weights)
    np.testing.assert_allclose(again.predict(others[names]).squeeze(), wanted, rtol=1e-4)


def test_catboost_gets_from_files_what_it_gets_from_frames_and_its_file_does_not_pass(tmp_path):
    frames = [each.assign(code=(each["age"] // 10 + 0.5).astype(str) + "0") for each in people(150)]
    model = CatBoostClassifier(**SMALL, cat_features=["town", "zip", "code", "smoker"])
    model.fit(frames[0][[*FEATURES, "code", "smoker"]], frames[0]["outcome"]).save_model("m.cbm")
    for name, frame in zip(("in.csv", "out.csv"), frames, strict=True):
        frame.to_csv(name, index=False)
    live = audit(tmp_path, model, *frames, label="outcome", cores=2)
    options = {"label": "outcome", "references": 0, "attacks": ["loss"], "fail_above": 0.99}
    saved = audit(tmp_path, "m.cbm", "in.csv", "out.csv", **options)
    np.testing.assert_allclose(by_row(saved)["loss"], by_row(live)["loss"])
    assert saved.summary["gate"]["outcome"] == "undecided"
    assert "CatBoost's trees and its counts of categories are not read" in str(saved)
    assert not Path("catboost_info").exists()


@pytest.mark.parametrize("calibrated", [False, True])
def test_catboost_in_a_pipeline_is_cloned_without_writing_files(tmp_path, calibrated):
    frames = [each[[*FEATURES, "outcome"]] for each in people(100)]
    scaler = make_column_transformer((StandardScaler(), ["age", "pay"]), remainder="passthrough")
    last = CatBoostClassifier(5, cat_features=[2, 3], train_dir="own")
    if calibrated:
        scaler.set_params(remainder="drop")
        last = CalibratedClassifierCV(CatBoostClassifier(5, train_dir="own"), cv=2)
    model = make_pipeline(scaler, last).fit(frames[0][FEATURES], frames[0]["outcome"])
    Path("own").rename("earlier")
    result = audit(tmp_path, model, *frames, label="outcome")
    assert result.verdict != "confounded"
    assert "CatBoost's trees" in result.summary["unseen"][0]
    assert {path.name for path in tmp_path.iterdir()} == {"earlier", "out"}


def test_what_is_no_catboost_classifier_or_regressor_is_refused():
    Path("cut.cbm").write_bytes(b"CBM1 and no more")
    refused = {
        "no CatBoost model": "cut.cbm",
        "not been fitted": CatBoostClassifier(),
        "neither": CatBoostRanker(**SMALL).fit(*MEMBERS, group_id=np.arange(100) // 10),
    }
    for message, model in refused.items():
        with pytest.raises(AuditError, match=message):
            open_model(model)


TENSORS = data.TensorDataset(torch.tensor(MEMBERS[0]).float(), torch.tensor(MEMBERS[1]))
OTHER_TENSORS = data.TensorDataset(torch.tensor(OTHERS[0]).float(), torch.tensor(OTHERS[1]))
NETWORK = torch.nn.Linear(8, 2)


class Mapped(data.Dataset):
    def __init__(self, change, items=TENSORS):
        self.change, self.items = change, items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.change(*self.items[index])


class Stream(data.IterableDataset):
    def __iter__(self):
        return (TENSORS[i] for i in torch.randperm(100))


@pytest.mark.parametrize(
    ("source", "count"),
    [
        (data.DataLoader(TENSORS, 32, shuffle=True, drop_last=True), 100),
        (data.DataLoader(TENSORS, 7, sampler=data.SubsetRandomSampler(range(40))), 40),
        (data.DataLoader(TENSORS, 7, sampler=range(30), drop_last=True), 30),
        (data.DataLoader(TENSORS, 7, sampler=data.WeightedRandomSampler([1] * 100, 20)), 100),
        (data.DataLoader(TENSORS, batch_sampler=[[0, 1], [3, 2]]), 4),
        (data.DataLoader(Stream(), 32, drop_last=True), 100),
        (data.Subset(TENSORS, range(50)), 50),
        (Mapped(lambda x, y: {"labels": int(y), "features": x.tolist()}), 100),
    ],
)
def test_a_torch_source_gives_each_of_its_records_once(source, count):
    arrays = read_dataset(source, "members", AuditSettings())
    found = zip(arrays["inputs"][:, 0].tolist(), arrays["labels"], strict=True)
    assert sorted(found) == sorted((x[0].item(), y.item()) for x, y in list(TENSORS)[:count])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (Mapped(lambda x, y: (x.flip(0) if torch.rand(1) < 0.5 else x, y)), "random augmentation"),
        (Mapped(lambda x, y: x), r"should be \(inputs, label\)"),
        (Mapped(lambda x, y: (x, y, 7)), "with a float as the weight"),
        (Mapped(lambda x, y: {"a": x, "b": x, "y": y}), r"has \['a', 'b'\]"),
        (Mapped(lambda x, y: {"a": x, "ill": y}), "Say with `label`"),
        (Mapped(lambda x, y: (Image.new("L", (2, 2)), y)), "should hold tensors"),
        (data.Subset(TENSORS, []), "has no records"),
    ],
)
def test_a_torch_source_that_cannot_be_audited_is_refused(tmp_path, source, message):
    with pytest.raises(AuditError, match=message):
        audit(tmp_path, NETWORK, source, OTHER_TENSORS)


def test_the_training_function_gets_the_members_kind_of_source(tmp_path):
    def item(x, y):
        return {"x": x, "y": y.float()[None], "w": x[0].exp()}

    given = []
    loader = data.DataLoader(Mapped(item), 16, shuffle=True, drop_last=True)
    options = {"references": 2, "train": lambda source, seed: given.append(source) or NETWORK}
    audit(tmp_path, NETWORK, loader, Mapped(item, OTHER_TENSORS), weight="w", **options)
    assert (given[0].batch_size, given[0].drop_last) == (16, True)
    assert isinstance(given[0].sampler, data.RandomSampler)
    batch, own = next(iter(given[0])), next(iter(loader))
    assert {k: (v.dtype, v.shape) for k, v in batch.items()} == {
        k: (v.dtype, v.shape) for k, v in own.items()
    }
    torch.testing.assert_close(batch["w"], batch["x"][:, 0].exp())
    audit(tmp_path, NETWORK, TENSORS, OTHER_TENSORS, **options)
    assert isinstance(given[-1], data.Dataset)
    assert [each.dtype for each in given[-1][0]] == [torch.float32, torch.int64]
    options["train"] = lambda inputs, labels: given.append(labels) or NETWORK
    audit(tmp_path, NETWORK, TENSORS, OTHER_TENSORS, **options)
    assert isinstance(given[-1], torch.Tensor)


def image_table(count=30, varied=False):
    """Write images into data/, and return their table with paths relative to that folder."""
    rng, names = np.random.default_rng(0), [f"{i % 2}/{i:02}.png" for i in range(count)]
    for i, name in enumerate(names):
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(256, size=(8 + i * varied, 8, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(Path("data", name))
    return pd.DataFrame({"file": names, "age": range(count), "y": np.arange(count) % 2})


def test_a_table_of_paths_gives_the_images_of_its_folder():
    table = image_table().sort_values("file")
    settings, expects = AuditSettings(label="y", mean=0.5), open_model(NETWORK).expects
    from_here = table.assign(file="data/" + table["file"])
    table.to_csv("data/beside.csv", index=False)
    from_here.to_parquet("data/from_here.parquet")
    wanted = read_source("data/../data/beside.csv", "members", settings, expects)
    assert list(wanted.about["id"]) == list(table["file"])
    for source in ("data/from_here.parquet", from_here):
        assert (read_source(source, "members", settings, expects).inputs == wanted.inputs).all()
    Path("data/from_here.parquet").unlink()
    assert (read_source("data", "members", settings, expects).inputs == wanted.inputs).all()
    function = open_model(len).expects
    assert list(read_source(from_here, "members", settings, function).inputs) == ["file", "age"]
    named = settings.model_copy(update={"image": "file"})
    assert (read_source(from_here, "members", named, function).inputs == wanted.inputs).all()
    with pytest.raises(AuditError, match="Name one with --image"):
        read_source(from_here.assign(mask="m.png"), "members", settings, expects)
    Path("data/1/03.png").unlink()
    with pytest.raises(AuditError, match=r"no image '1/03.png' in .*data \(1 are missing"):
        read_source("data/beside.csv", "members", settings, expects)


WORDS = [f"w{i}" for i in range(60)]
TINY = {
    "hidden_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "intermediate_size": 8,
    "initializer_range": 1.0,
    "id2label": {0: "well", 1: "ill"},  # not in sorted order
}


def texts(seed, count=60, words=WORDS):
    rng = np.random.default_rng(seed)
    notes = [" ".join(rng.choice(words, rng.integers(3, 20))) for _ in range(count)]
    return pd.DataFrame({"note": notes, "n": range(count), "y": rng.choice(["ill", "well"], count)})


@pytest.fixture
def bert():
    """A model with its tokenizer, which are also saved in the folder bert."""
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    tokenizer = transformers.BertTokenizer({word: i for i, word in enumerate(vocabulary)})
    config = transformers.BertConfig(vocab_size=65, max_position_embeddings=16, **TINY)
    torch.manual_seed(0)
    model = transformers.BertForSequenceClassification(config)
    model.save_pretrained("bert")
    tokenizer.save_pretrained("bert")
    return model, tokenizer


def test_a_text_classifier_predicts_alike_live_as_a_pipeline_and_from_its_folder(bert):
    notes, (model, tokenizer) = texts(0)[["note"]], bert
    pipeline = transformers.pipeline("text-classification", "bert", device="cpu")
    for inputs in (notes, notes.assign(second="w1 w2")):
        columns = inputs.T.to_numpy().tolist()
        tokens = tokenizer(
            *columns, padding=True, truncation=True, max_length=16, return_tensors="pt"
        )
        wanted = model.eval()(**tokens).logits.detach()
        for each in ((model.train(), tokenizer), pipeline, "bert"):
            np.testing.assert_allclose(open_model(each).predict(inputs), wanted, atol=1e-3)
    assert model.training


def test_a_text_classifiers_references_get_texts_and_numbered_labels(tmp_path, bert):
    def train(notes, labels):
        assert [note for note in notes if note not in known] == []
        assert list(labels) == [int(known[note] == "ill") for note in notes]
        return make_pipeline(CountVectorizer(), LogisticRegression()).fit(notes, labels)

    frames = texts(0), texts(1)
    frames[1].loc[:2, "note"] = ["NA", "007", frames[0]["note"][0].upper()]
    known = dict(pd.concat(frames)[["note", "y"]].to_numpy())
    for name, frame in zip(("in.csv", "out.csv"), frames, strict=True):
        frame.assign(ward="west").to_csv(name, index=False)
    with pytest.raises(AuditError, match=r"\['note', 'ward'\].*--text"):
        audit(tmp_path, "bert", "in.csv", "out.csv", label="y")
    result = audit(tmp_path, "bert", "in.csv", "out.csv", label="y", text="Note", train=train)
    assert len(result.records) == 120
    with pytest.raises(AuditError, match="without its tokenizer"):
        audit(tmp_path, bert, *frames, label="y", train=lambda notes, labels: bert[0])
    with pytest.raises(AuditError, match="without its tokenizer"):
        audit(tmp_path, bert[0], *frames, label="y")


@pytest.mark.parametrize("change", [str, str.upper, lambda note: note.replace("w1", "w2")])
def test_the_blind_control_reads_the_text(tmp_path, bert, change):
    members, others = texts(0, 200), texts(1, 200)
    others["note"] = others["note"].map(change)
    result = audit(tmp_path, bert, members, others, label="y", references=0, attacks=["loss"])
    assert ("the words" in str(result)) == (change is not str)


def test_a_text_classifier_does_not_pass_on_substitutes(tmp_path, bert):
    result = audit(tmp_path, bert, texts(0), texts(1), label="y", references=2, fail_above=0.99)
    assert "recipe" in result.summary["gate"]["reasons"]


def test_nothing_in_a_folder_runs_unasked(bert):
    class Marks:
        def __reduce__(self):
            return Path.touch, (Path("ran"),)

    config = json.loads(Path("bert/config.json").read_text())
    Path("bert/own.py").write_text("open('ran', 'w')")
    Path("bert/config.json").write_text(json.dumps(config | {"auto_map": {"AutoConfig": "own.C"}}))
    with pytest.raises(AuditError, match="never runs"):
        open_model("bert", trust_pickle=True)
    Path("bert/config.json").write_text(json.dumps(config))
    Path("bert/model.safetensors").unlink()
    torch.save(Marks(), "bert/pytorch_model.bin")
    with pytest.raises(AuditError, match="--trust-pickle"):
        open_model("bert")
    assert not Path("ran").exists()
    torch.save(bert[0].state_dict(), "bert/pytorch_model.bin")
    assert open_model("bert", trust_pickle=True).class_names == ["well", "ill"]
    torch.save(bert[0].bert.state_dict(), "bert/pytorch_model.bin")
    with pytest.raises(AuditError, match="lacks 2 of the weights"):
        open_model("bert", trust_pickle=True)


def test_other_hugging_face_models_are_refused(bert):
    bert[0].save_pretrained("alone")
    for model, message in [
        ((bert[0].bert, bert[1]), "no classifier"),
        (bert[::-1], r"as \(model, tokenizer\)"),
        ("alone", "has no tokenizer"),
        (".", "no config.json"),
    ]:
        with pytest.raises(AuditError, match=message):
            open_model(model)


def test_an_image_classifiers_processor_gets_the_images_in_their_own_sizes(tmp_path):
    config = transformers.ViTConfig(image_size=8, patch_size=4, **TINY)
    model = transformers.ViTForImageClassification(config).eval()
    processor = transformers.ViTImageProcessor(size={"height": 8, "width": 8})
    for each in (model, processor):
        each.save_pretrained("vit")
    table = image_table(varied=True)
    table[:16].to_csv("data/in.csv", index=False)
    table[16:].to_csv("data/out.csv", index=False)
    images = [Image.open(Path("data", name)).convert("RGB") for name in table["file"]]
    wanted = model(**processor(images, return_tensors="pt")).logits.detach().double()
    losses = torch.nn.functional.cross_entropy(wanted, torch.tensor(table["y"]), reduction="none")
    for given in ("vit", (model, processor)):
        options = {"label": "y", "train": lambda pixel_values, labels: model}
        result = audit(tmp_path, given, "data/in.csv", "data/out.csv", **options)
        assert list(np.argsort(-by_row(result)["loss"])) == list(losses.argsort())
    with pytest.raises(AuditError, match="Leave out --image-size"):
        audit(tmp_path, "vit", "data/in.csv", "data/out.csv", label="y", image_size=8)


@pytest.mark.parametrize("module", ["__main__", "own_features"])
def test_the_advice_on_a_pickle_that_needs_the_users_code_works(tmp_path, monkeypatch, module):
    code, namespace = "def halve(inputs):\n    return inputs / 2\n", type(sys)(module)
    exec(code, vars(namespace))
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, module, namespace)
        model = make_pipeline(FunctionTransformer(namespace.halve), LogisticRegression())
        Path("m.pkl").write_bytes(pickle.dumps(model.fit(*MEMBERS)))
    is_main, main = module == "__main__", sys.modules["__main__"]
    with pytest.raises(
        AuditError, match="--definitions" if is_main else "own_features.*PYTHONPATH"
    ):
        audit(tmp_path, "m.pkl", MEMBERS, OTHERS, trust_pickle=True)
    Path("own_definitions.py" if is_main else "own_features.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    options = {"definitions": "own_definitions.py"} if is_main else {}
    assert audit(tmp_path, "m.pkl", MEMBERS, OTHERS, trust_pickle=True, **options).report.exists()
    assert sys.modules["__main__"] is main


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["catboost", "loader", "text"])
def test_cluster_jobs_train_the_same_references(tmp_path, monkeypatch, bert, kind):
    def from_texts(notes, labels):
        return make_pipeline(CountVectorizer(), LogisticRegression()).fit(notes, labels)

    def from_loader(loader):
        return LogisticRegression().fit(*next(iter(loader)))

    booster = CatBoostClassifier(**SMALL).fit(*MEMBERS)
    weighted = [(*each, np.exp(each[0][:, 0])) for each in (MEMBERS, OTHERS)]
    arguments, options = {
        "catboost": ((booster, *weighted), {}),
        "loader": ((NETWORK, data.DataLoader(TENSORS, 50), OTHER_TENSORS), {"train": from_loader}),
        "text": ((bert, texts(0), texts(1)), {"label": "y", "train": from_texts}),
    }[kind]
    Path("here").mkdir()
    Path("here/config.yaml").write_text("cores: 1\nscheduler: greedy\n")
    monkeypatch.setattr("miaudit.auditing.cluster.MOST_JOBS", 1)
    local = audit(tmp_path / "local", *arguments, **options)
    remote = audit(tmp_path, *arguments, workflow_profile="here", **options)
    pd.testing.assert_frame_equal(remote.records, local.records)
