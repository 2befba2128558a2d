import ctypes
import http.client
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as sampling_pipeline
from lightgbm import LGBMClassifier
from scipy.sparse import csr_array
from skl2onnx import to_onnx
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    BaggingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
)
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.neighbors import KDTree, KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    MinMaxScaler,
    OneHotEncoder,
    QuantileTransformer,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from miaudit.models.base import Model
from miaudit.models.opening import open_model
from miaudit.signals import stored_rows
from miaudit.signals.stored_rows import find_stored

pytestmark = pytest.mark.filterwarnings("ignore")

RNG = np.random.default_rng(0)
X = RNG.normal(3, 2, (300, 6))
Y = (X[:, 0] + RNG.normal(size=300) > 4).astype(int)
MEMBER = np.arange(300) % 2 == 0
FRAME = pd.DataFrame(X, columns=list("abcdef")).assign(town=RNG.choice(["Ayr", "Ely", "Rye"], 300))
FRAME.loc[[0, 2, 3, 5], "town"] = ["Looe", "Wick", "Wick", "Diss"]
KNN, LINEAR = KNeighborsClassifier(), LogisticRegression()


class Keeper:
    def __init__(self, kept):
        self.kept, self.weights = kept, np.array([0.3, 0.4])

    def predict(self, inputs):
        return np.zeros(len(inputs))


@dataclass
class Patient:
    a: float
    b: float
    c: float


def fit(estimator, inputs=X):
    return clone(estimator).fit(inputs[MEMBER], Y[MEMBER])


def search(model, inputs=X):
    return find_stored(open_model(model), inputs)


def assert_finds(model, expected=MEMBER, inputs=X):
    stored = search(model, inputs)
    np.testing.assert_array_equal(stored.found, expected)
    assert not stored.unseen
    return stored


def members_at(places):
    return np.isin(np.arange(300), np.flatnonzero(MEMBER)[places])


def holders(stored):
    return sorted(np.flatnonzero(row).tolist() for row in stored.strings.toarray())


def encoded(*steps, **encoder):
    one_hot = OneHotEncoder(handle_unknown="ignore", **encoder)
    columns = make_column_transformer((one_hot, ["town"]), (StandardScaler(), ["a", "c", "d"]))
    return make_pipeline(columns, *steps)


@pytest.mark.parametrize(
    "estimator",
    [
        KNN,
        GaussianProcessClassifier(optimizer=None),
        make_pipeline(StandardScaler(), PCA(4), KNN),
        make_pipeline(KNNImputer(), LINEAR),
        make_pipeline(make_union(PCA(2), make_pipeline(MinMaxScaler(), KNNImputer())), LINEAR),
        GridSearchCV(make_pipeline(StandardScaler(), KNN), {}, cv=2),
        CalibratedClassifierCV(make_pipeline(StandardScaler(), KNN), cv=2),
        StackingClassifier([("near", make_pipeline(RobustScaler(), KNN))], cv=2),
        BaggingClassifier(make_pipeline(StandardScaler(), KNN), 2, max_features=3, bootstrap=False),
    ],
    ids=lambda each: type(each).__name__,
)
def test_it_finds_every_member_and_no_one_else(estimator):
    assert_finds(fit(estimator))


@pytest.mark.parametrize("export", [False, True])
def test_it_finds_the_support_vectors_behind_a_column_transformer(export):
    model = fit(encoded(SVC()), FRAME)
    table = FRAME.astype(dict.fromkeys("abcdef", np.float32))
    given = to_onnx(model, table[:1]) if export else model
    stored = assert_finds(given, members_at(model[-1].support_), FRAME)
    assert stored.steps[0] == (
        "SVMClassifier.support_vectors" if export else "svc (SVC).support_vectors_"
    )
    assert {(0,), (2, 3)} < set(map(tuple, holders(stored)))


def test_it_finds_rows_in_an_onnx_initialiser():
    assert_finds(to_onnx(fit(make_pipeline(StandardScaler(), KNN)), X[:1].astype(np.float32)))


@pytest.mark.parametrize("components", [1, 3, 40])
def test_it_finds_a_kernel_approximations_components(components):
    model = fit(make_pipeline(Nystroem(n_components=components, random_state=0), LINEAR))
    assert_finds(model, members_at(model[0].component_indices_))


def test_it_finds_the_class_that_a_sampler_keeps():
    stored = assert_finds(
        fit(sampling_pipeline(StandardScaler(), SMOTE(), LINEAR)), MEMBER & (Y == 1)
    )
    assert stored.steps == ("smote (SMOTE).nn_k_._fit_X",)


def test_it_finds_the_rows_of_statsmodels_results():
    results = sm.Logit(Y[MEMBER], sm.add_constant(X[MEMBER])).fit(disp=0)
    assert_finds(lambda inputs: results.predict(sm.add_constant(inputs)))
    results = smf.logit("y ~ np.abs(b) + a", FRAME.assign(y=Y)[MEMBER]).fit(disp=0)
    assert_finds(results.predict, inputs=FRAME)


def test_it_finds_a_torch_buffer_and_not_the_weights():
    module = torch.nn.Sequential(torch.nn.Linear(6, 50), torch.nn.ReLU(), torch.nn.Linear(50, 2))
    assert_finds(module, np.zeros(300, bool))
    module[0].register_buffer("bank", torch.tensor(X[MEMBER]).float().reshape(-1, 2, 3))
    assert assert_finds(module).steps == ("Sequential.0.bank",)


@pytest.mark.parametrize(
    "keep",
    [
        lambda rows: rows.astype(np.float32),
        lambda rows: rows.T.copy(),
        lambda rows: rows.ravel(),
        lambda rows: rows.T.ravel().tolist(),
        lambda rows: rows.tolist(),
        lambda rows: np.column_stack([rows, Y[MEMBER]]).ravel(),
        lambda rows: np.insert(rows, 3, Y[MEMBER], axis=1),
        lambda rows: rows[:, [4, 0, 2]],
        lambda rows: {tuple(row): 1 for row in rows},
        lambda rows: dict(zip("uvwxyz", rows.T, strict=True)),
        lambda rows: [dict(zip("uvwxyz", row, strict=True)) for row in rows],
        lambda rows: [Patient(*row[:3]) for row in rows],
        lambda rows: pd.DataFrame(rows).to_records(),
        lambda rows: partial(np.dot, rows),
        lambda rows: lambda: rows,
        csr_array,
        KDTree,
    ],
)
def test_it_finds_rows_however_an_unknown_class_keeps_them(keep):
    assert_finds(Keeper(keep(X[MEMBER])))


def test_it_finds_sparse_records_and_missing_values():
    sparse = csr_array(np.where(RNG.random((300, 900)) < 0.01, RNG.random((300, 900)), 0))
    assert_finds(fit(KNN, sparse), inputs=sparse)
    gaps = np.where(RNG.random(X.shape) < 0.1, np.nan, X)
    assert_finds(fit(make_pipeline(KNNImputer(), LINEAR), gaps), inputs=gaps)


def test_it_finds_records_of_one_column_and_of_bits():
    assert_finds(fit(KNN, X[:, :1]), inputs=X[:, :1])
    bits = RNG.integers(2, size=(300, 30))
    assert_finds(fit(KNN, bits), inputs=bits)


def test_it_finds_the_few_members_among_the_candidates():
    assert_finds(fit(KNN), MEMBER[:30], X[:30])
    assert search(fit(KNN), X[:5]).unseen  # too few to rule out chance


def test_batches_find_the_same(monkeypatch):
    model = fit(encoded(KNN), FRAME)
    whole = search(model, FRAME)
    monkeypatch.setattr(stored_rows, "MOST_NUMBERS_IN_A_FORM", 900)
    assert holders(assert_finds(model, inputs=FRAME)) == holders(whole)


def test_no_step_is_named_after_a_value():
    model = Keeper(dict(iter(FRAME[MEMBER].groupby("town"))))
    assert assert_finds(model, inputs=FRAME).steps == ("Keeper.kept",)
    model.Ely = model.__dict__.pop("kept")
    assert search(model, FRAME).steps == ("Keeper.*",)


def low_entropy(kind, rng, width):
    base = rng.integers(rng.choice([3, 10, 60]), size=(300, 1))
    return {
        "bits": rng.random((300, width)) < rng.choice([0.1, 0.5]),
        "one-hot": np.eye(width + 1)[rng.integers(width + 1, size=300)],
        "counts": rng.poisson(2, (300, width)) * (rng.random((300, 1)) < 0.6),
        "correlated": base + rng.integers(2, size=(300, width)),
        "monotone": rng.lognormal(size=(300, 1)) ** np.linspace(1, 2, width),
        "rounded": rng.normal(size=(300, width)).round(1),
        "shares": rng.multinomial(6, np.ones(width + 1) / (width + 1), 300) / 6,
    }[kind].astype(float)


@pytest.mark.parametrize(
    "kind", ["bits", "one-hot", "counts", "correlated", "monotone", "rounded", "shares"]
)
@settings(max_examples=8)
@given(
    seed=st.integers(0, 2**31),
    width=st.sampled_from([1, 2, 3, 8]),
    first=st.sampled_from(
        [MinMaxScaler(), RobustScaler(), PCA(), QuantileTransformer(), SimpleImputer()]
    ),
    last=st.sampled_from(
        [
            LINEAR,
            GaussianNB(),
            BernoulliNB(),
            MLPClassifier(20, max_iter=3, random_state=0),
            RandomForestClassifier(3, oob_score=True, random_state=0),
            HistGradientBoostingClassifier(max_iter=2),
        ]
    ),
)
def test_models_that_keep_no_rows_give_no_finds(kind, seed, width, first, last):
    inputs = low_entropy(kind, np.random.default_rng(seed), width)
    assert_finds(fit(make_pipeline(first, last), inputs), np.zeros(300, bool), inputs)


@pytest.mark.parametrize("last", [LINEAR, DecisionTreeClassifier(), MLPClassifier(8, max_iter=3)])
def test_onnx_graphs_that_keep_no_rows_give_no_finds(last):
    inputs = low_entropy("counts", RNG, 2).astype(np.float32)
    model = to_onnx(fit(make_pipeline(MinMaxScaler(), PCA(), last), inputs), inputs[:1])
    assert_finds(model, np.zeros(300, bool), inputs)


def test_an_encoders_table_is_not_taken_for_its_own_outputs():
    codes = RNG.integers(60, size=(300, 1))
    model = make_pipeline(TargetEncoder(), LINEAR).fit(codes, RNG.integers(3, size=300))
    assert_finds(model, np.zeros(300, bool), codes)


def test_it_gives_the_holders_of_each_learnt_category_and_of_no_declared_one():
    stored = search(fit(encoded(LINEAR), FRAME), FRAME)
    towns = ["Ayr", "Ely", "Rye", "Looe", "Wick"]
    assert holders(stored) == sorted(np.flatnonzero(FRAME.town == t).tolist() for t in towns)
    assert stored.steps[0].endswith("onehotencoder (OneHotEncoder).categories_")
    assert not holders(search(fit(encoded(LINEAR, categories=[towns]), FRAME), FRAME))


@pytest.mark.parametrize(
    "booster", [LGBMClassifier(n_estimators=2, verbose=-1), XGBClassifier(enable_categorical=True)]
)
def test_it_reads_a_boosters_categories(booster):
    table = FRAME.astype({"town": "category"})
    model = fit(booster.set_params(n_jobs=1), table)
    for given_model in (model, model._Booster):
        assert [0] in holders(assert_finds(given_model, np.zeros(300, bool), table))


def test_it_finds_a_name_in_a_vocabulary_and_no_setting():
    words = [f"word{i}" for i in range(30)]
    notes = pd.DataFrame({"note": [" ".join(RNG.choice(words, 8)) for _ in range(300)]})
    notes.loc[0, "note"] += " Okonkwo auto lbfgs english hereby note"

    def rare(vectorizer):
        model = fit(make_pipeline(vectorizer, LINEAR), notes["note"])
        return holders(search(model, notes)).count([0])

    assert rare(TfidfVectorizer(stop_words=["auto", "lbfgs", "english", "hereby"])) == 1
    assert rare(TfidfVectorizer(min_df=3, stop_words="english")) == 0
    assert rare(CountVectorizer(vocabulary=[*words, "okonkwo"])) == 0
    own = Keeper([dict.fromkeys([*words, "okonkwo"], 1), {"auto": 1, "lbfgs": 2}])
    assert holders(search(own, notes)).count([0]) == 1


class Remote(Model):
    name = "endpoint"

    def __init__(self):
        super().__init__(None)

    def predict_batch(self, inputs):
        raise NotImplementedError


class Client(Keeper):
    def predict(self, inputs):
        return self._send(inputs)

    def _send(self, inputs):
        return http.client.OK


@pytest.mark.parametrize(
    "model",
    [
        Remote(),
        Client(None),
        lambda inputs: inputs[:, 0] > 0,
        lambda inputs: np.load("weights.npy") @ X[0],
        Keeper(ctypes.pointer(ctypes.c_int())),
        Keeper(X.tobytes()),
    ],
)
def test_it_says_when_it_cannot_see_inside(model):
    assert search(model).unseen


def test_rows_that_cannot_be_told_from_chance_are_not_passed_over():
    bits = RNG.integers(2, size=(300, 2))
    stored = search(fit(KNN, bits), bits)
    assert not stored.found.any()
    assert "_fit_X holds rows" in stored.unseen[0]


def test_a_copy_of_a_few_columns_adds_no_one_to_a_copy_of_all():
    table = FRAME.assign(a=RNG.integers(40, size=300), b=RNG.integers(40, size=300))
    assert_finds(Keeper([table[MEMBER][["a", "b"]], table[MEMBER]]), inputs=table)
