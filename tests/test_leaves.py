"""The `leaves` attack's readers, equations and solvers, on models whose members are known."""

from functools import cache, partial

import lightgbm
import numpy as np
import onnx
import onnxmltools
import pandas as pd
import pytest
import skl2onnx
import xgboost
from lightgbm import LGBMClassifier, LGBMRegressor
from onnxmltools.convert.common.data_types import FloatTensorType
from scipy import sparse
from sklearn import ensemble
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

from miaudit.arrays import auc
from miaudit.config.queries import Leaves
from miaudit.models.estimator import Estimator
from miaudit.models.opening import open_model
from miaudit.signals.leaves import calibration, equations
from miaudit.signals.leaves.scores import check_leaves, leaf_scores

SIZE = 300
MEMBER = np.arange(2 * SIZE) < SIZE
SETTINGS = Leaves(equations=800, steps=8)
WEIGHTS = {0: 1, 1: 3}

light = partial(LGBMClassifier, n_estimators=40, min_child_samples=8, verbose=-1, n_jobs=1)
light_regressor = partial(LGBMRegressor, n_estimators=40, min_child_samples=8, verbose=-1, n_jobs=1)
xg = partial(XGBClassifier, n_estimators=40, n_jobs=1)
histogram = partial(
    ensemble.HistGradientBoostingClassifier, max_iter=25, min_samples_leaf=8, random_state=0
)
histogram_regressor = partial(ensemble.HistGradientBoostingRegressor, max_iter=30)
boosting = partial(
    ensemble.GradientBoostingClassifier, n_estimators=30, max_depth=5, random_state=0
)
boosting_regressor = partial(
    ensemble.GradientBoostingRegressor, n_estimators=30, max_depth=5, random_state=0
)
forest = partial(ensemble.RandomForestClassifier, 30, random_state=0)
forest_regressor = partial(ensemble.RandomForestRegressor, 30, random_state=0)
extra = partial(ensemble.ExtraTreesClassifier, 30, random_state=0)


@pytest.fixture(autouse=True)
def small_calibration(monkeypatch):
    monkeypatch.setattr(calibration, "MOST_EQUATIONS", 400)


@cache
def records(classes, seed=0):
    """Noisy labels: 0 classes are for regression."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(2 * SIZE, 6)).astype(np.float32)
    y = x[:, 0] + x[:, 1] * x[:, 2] + random.normal(size=len(x))
    if not classes:
        return x, np.exp(y / 3) + 1
    return x, np.digitize(y, [0.5] if classes == 2 else [-0.5, 0.7])


def fitted(estimator, classes, seed=0):
    x, y = records(classes, seed)
    return clone(estimator).fit(x[MEMBER], y[MEMBER])


def assert_recovers(model, x, y, least_auc=0.99, exact=True):
    check = check_leaves(model, x, y, MEMBER, training_size=SIZE)
    assert check.holds, check
    assert not exact or check.misfit < 1e-4
    found = leaf_scores(model, x, y, SETTINGS, members=SIZE, training_size=SIZE)
    assert np.isfinite(found.scores).all()
    assert auc(MEMBER, found.scores) >= least_auc


EXACT = {
    "lightgbm": (light(), 2),
    "lightgbm-classes": (light(n_estimators=15), 3),
    "lightgbm-one-vs-all": (light(n_estimators=15, objective="multiclassova"), 3),
    "lightgbm-regression": (light_regressor(), 0),
    "lightgbm-poisson": (light_regressor(objective="poisson"), 0),
    "lightgbm-counts-alone": (light_regressor(objective="l1"), 0),
    "lightgbm-dart": (light(boosting_type="dart"), 2),
    "lightgbm-penalties": (light(reg_alpha=0.2, reg_lambda=2, colsample_bytree=0.5), 2),
    "lightgbm-weights": (light(class_weight="balanced"), 2),
    "lightgbm-class-weights": (light(n_estimators=15, class_weight="balanced"), 3),
    "lightgbm-unbalanced": (light(is_unbalance=True), 2),
    "lightgbm-positive-weight": (light(scale_pos_weight=3), 2),
    "xgboost": (xg(), 2),
    "xgboost-classes": (xg(n_estimators=15), 3),
    "xgboost-regression": (XGBRegressor(n_estimators=20, n_jobs=1), 0),
    "xgboost-penalties": (xg(reg_alpha=0.2, reg_lambda=3, learning_rate=0.17, gamma=0.1), 2),
    "xgboost-positive-weight": (xg(scale_pos_weight=3), 2),
    "xgboost-parallel": (xg(n_estimators=10, num_parallel_tree=4, colsample_bynode=0.5), 2),
    "histogram": (histogram(), 2),
    "histogram-classes": (histogram(max_iter=10), 3),
    "histogram-regression": (histogram_regressor(), 0),
    "histogram-poisson": (histogram_regressor(loss="poisson"), 0),
    "histogram-weights": (histogram(class_weight=WEIGHTS, l2_regularization=2), 2),
    "boosting": (boosting(), 2),
    "boosting-classes": (boosting(n_estimators=12), 3),
    "boosting-regression": (boosting_regressor(), 0),
    "forest-unsampled": (forest(bootstrap=False), 2),
    "extra-trees": (extra(), 3),
    "extra-trees-large-leaves": (extra(min_samples_leaf=5, class_weight=WEIGHTS), 2),
    "extra-trees-regression": (ensemble.ExtraTreesRegressor(10, random_state=0), 0),
    "tree-regression": (DecisionTreeRegressor(random_state=0), 0),
}
NOISY = {
    "lightgbm-bagging": (light(subsample=0.7, subsample_freq=1), 2, 0.85),
    "xgboost-subsample": (xg(subsample=0.7), 2, 0.8),
    "boosting-subsample": (boosting(subsample=0.7), 2, 0.85),
    "boosting-early-stopping": (boosting(n_iter_no_change=20), 2, 0.92),
    "histogram-early-stopping": (histogram(early_stopping=True, n_iter_no_change=20), 2, 0.92),
    "forest": (forest(), 2, 0.95),
    "forest-classes": (forest(), 3, 0.95),
    "forest-weights": (forest(class_weight="balanced_subsample", min_samples_leaf=2), 2, 0.9),
    "forest-fewer-samples": (forest(max_samples=0.5), 2, 0.9),
    "forest-large-leaves": (forest(min_samples_leaf=8), 2, 0.7),
    "forest-regression": (forest_regressor(), 0, 0.99),
    "forest-regression-large-leaves": (forest_regressor(min_samples_leaf=5), 0, 0.75),
    "tree": (DecisionTreeClassifier(random_state=0), 2, 0.7),
    "tree-regression-large-leaves": (DecisionTreeRegressor(min_samples_leaf=5), 0, 0.8),
}


@pytest.mark.parametrize(("estimator", "classes"), EXACT.values(), ids=EXACT)
def test_exact_sums_give_away_the_members(estimator, classes):
    assert_recovers(Estimator(fitted(estimator, classes)), *records(classes))


@pytest.mark.parametrize(("estimator", "classes", "least"), NOISY.values(), ids=NOISY)
def test_sampled_or_few_sums_give_away_many(estimator, classes, least):
    assert_recovers(Estimator(fitted(estimator, classes)), *records(classes), least, exact=False)


@pytest.mark.parametrize("make", [light, xg], ids=["lightgbm", "xgboost"])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_boosters_own_file_is_enough(make, classes, tmp_path):
    x, y = records(classes)
    estimator = make(learning_rate=0.2, reg_lambda=2, n_estimators=80 // classes)
    estimator.fit(x[MEMBER], y[MEMBER], sample_weight=np.where(y[MEMBER] == 1, 2.5, 1))
    path = tmp_path / ("model.txt" if make is light else "model.ubj")
    (estimator.booster_ if make is light else estimator).save_model(path)
    assert_recovers(open_model(path), x, y, 0.97)


def test_bare_regressors_are_read():
    x, y = records(0)
    for booster in (
        fitted(light_regressor(), 0).booster_,
        fitted(XGBRegressor(n_estimators=20, n_jobs=1), 0).get_booster(),
    ):
        assert_recovers(open_model(booster), x, y)


@pytest.mark.filterwarnings("ignore:The argument 'eval_set'")
def test_early_stopping_on_a_users_validation_set():
    (x, y), watched = records(2), [records(2, seed=1)]
    stop = [lightgbm.early_stopping(20, verbose=False)]
    for estimator in (
        xg(early_stopping_rounds=30).fit(x[MEMBER], y[MEMBER], eval_set=watched, verbose=False),
        light(learning_rate=0.05).fit(x[MEMBER], y[MEMBER], eval_set=watched, callbacks=stop),
    ):
        assert_recovers(open_model(estimator), x, y)


def exported(estimator):
    types = [("x", FloatTensorType([None, 6]))]
    if isinstance(estimator, lightgbm.LGBMModel):
        return onnxmltools.convert_lightgbm(estimator, initial_types=types)
    if isinstance(estimator, xgboost.XGBModel):
        return onnxmltools.convert_xgboost(estimator, initial_types=types)
    return skl2onnx.to_onnx(estimator, records(2)[0][:1])


GRAPHS = {
    "lightgbm": (light(learning_rate=0.07), 2, 0.99),
    "lightgbm-classes": (light(n_estimators=20), 3, 0.99),
    "lightgbm-weights": (light(class_weight=WEIGHTS), 2, 0.8),
    "lightgbm-regression": (light_regressor(), 0, 0.99),
    "xgboost": (xg(n_estimators=60), 2, 0.95),
    "xgboost-classes": (xg(n_estimators=20), 3, 0.95),
    "boosting-scaled": (make_pipeline(StandardScaler(), boosting()), 2, 0.95),
    "boosting-regression": (boosting_regressor(), 0, 0.95),
    "forest": (forest(), 2, 0.85),
    "forest-classes": (forest(), 3, 0.85),
    "forest-regression": (forest_regressor(), 0, 0.99),
}


@pytest.mark.parametrize(("estimator", "classes", "least"), GRAPHS.values(), ids=GRAPHS)
def test_an_onnx_graphs_values_are_enough(estimator, classes, least):
    graph = exported(fitted(estimator, classes))
    model = open_model(graph)
    assert_recovers(model, *records(classes), least, exact=False)


def test_onnx_tree_ensemble_operator():
    nodes = {name: [] for name in ("featureids", "truenodeids", "falsenodeids")}
    nodes |= {"trueleafs": [], "falseleafs": []}
    roots, splits, values = [], [], []

    def add(node):
        if "leaf_value" in node:
            values.append(node["leaf_value"])
            return len(values) - 1, 1
        (true, true_leaf), (false, false_leaf) = add(node["left_child"]), add(node["right_child"])
        fields = node["split_feature"], true, false, true_leaf, false_leaf
        for column, field in zip(nodes.values(), fields, strict=True):
            column.append(field)
        splits.append(node["threshold"])
        return len(splits) - 1, 0

    for tree in fitted(light_regressor(), 0).booster_.dump_model()["tree_info"]:
        roots.append(add(tree["tree_structure"])[0])
    helper, tensor = onnx.helper, onnx.numpy_helper.from_array
    operator = helper.make_node(
        *("TreeEnsemble", ["x"], ["y"]),
        domain="ai.onnx.ml",
        n_targets=1,
        tree_roots=roots,
        nodes_splits=tensor(np.float32(splits)),
        nodes_modes=tensor(np.zeros(len(splits), np.uint8)),
        leaf_targetids=[0] * len(values),
        leaf_weights=tensor(np.float32(values)),
        **{f"nodes_{name}": column for name, column in nodes.items()},
    )
    x, y = (helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [None, None]) for n in "xy")
    versions = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 5)]
    graph = helper.make_graph([operator], "trees", [x], [y])
    model = helper.make_model(graph, opset_imports=versions, ir_version=10)
    assert_recovers(open_model(model), *records(0), exact=False)


def table():
    x, y = records(2)
    frame = pd.DataFrame(x, columns=list("abcdef"))
    frame["a"] = pd.cut(frame["a"], 5, labels=list("vwxyz"))
    return frame, np.array(["no", "yes"])[y]


def test_a_search_over_a_pipeline_with_named_classes():
    x, y = table()
    encoder = make_column_transformer((OneHotEncoder(), ["a"]), remainder=StandardScaler())
    steps = Pipeline(
        [("encode", encoder), ("skip", "passthrough"), ("fit", make_pipeline(light()))]
    )
    search = GridSearchCV(steps, {"fit__lgbmclassifier__num_leaves": [20]}, cv=2)
    assert_recovers(open_model(search.fit(x[MEMBER], y[MEMBER])), x, y)


def test_an_onnx_pipeline_with_an_input_for_each_column():
    x, y = table()
    x["a"] = x["a"].astype(object)
    encoder = make_column_transformer((OneHotEncoder(), ["a"]), remainder="passthrough")
    steps = make_pipeline(encoder, boosting()).fit(x[MEMBER], y[MEMBER])
    assert_recovers(open_model(skl2onnx.to_onnx(steps, x[:1])), x, y, 0.95, exact=False)


@pytest.mark.parametrize("estimator", [light(), xg(enable_categorical=True), histogram()], ids=type)
def test_categories_and_missing_values(estimator):
    (x, _), (_, y) = table(), records(2)
    x.loc[::7, "b"] = np.nan
    assert_recovers(open_model(estimator.fit(x[MEMBER], y[MEMBER])), x, y)


@pytest.mark.parametrize("estimator", [light(), xg(), extra()], ids=type)
def test_sparse_inputs(estimator):
    x, y = records(2)
    x = sparse.csr_matrix(x * (np.abs(x) > 0.3))
    assert_recovers(open_model(estimator.fit(x[MEMBER], y[MEMBER])), x, y)


class Sampler(BaseEstimator):
    def __init__(self, repeat=False):
        self.repeat = repeat

    def fit_resample(self, x, y):
        rows = np.arange(len(y))
        some = (rows % 3 == 0) & (y == self.repeat)
        rows = np.r_[rows, rows[some]] if self.repeat else rows[~some]
        return x[rows], y[rows]


class SamplingPipeline(Pipeline):
    """As imbalanced-learn's: the sampler acts only in training."""

    def fit(self, x, y):
        self[-1].fit(*self[0].fit_resample(x, y))
        return self

    n_features_in_ = 6


@pytest.mark.parametrize(("repeat", "least"), [(False, 0.85), (True, 0.9)])
def test_samplers_in_a_pipeline(repeat, least):
    steps = SamplingPipeline([("sample", Sampler(repeat)), ("fit", light())])
    assert_recovers(open_model(fitted(steps, 2)), *records(2), least, exact=False)


@pytest.mark.parametrize(
    "estimator",
    [light(), xg(), light(subsample=0.7, subsample_freq=1), forest(), extra()],
    ids=["lightgbm", "xgboost", "bagging", "forest", "extra-trees"],
)
def test_a_model_of_other_records_gives_chance_and_fails_the_check(estimator):
    model, (x, y) = open_model(fitted(estimator, 2, seed=1)), records(2)
    found = leaf_scores(model, x, y, SETTINGS)
    assert abs(auc(MEMBER, found.scores) - 0.5) < 0.08
    assert not check_leaves(model, x, y, MEMBER).holds


def test_weights_for_each_record_fail_the_check():
    x, y = records(2)
    weights = np.random.default_rng(0).lognormal(size=SIZE)
    model = open_model(light().fit(x[MEMBER], y[MEMBER], sample_weight=weights))
    assert not check_leaves(model, x, y, MEMBER).holds


@pytest.mark.parametrize("estimator", [light(), xg(), forest()], ids=type)
def test_missing_members_leave_a_signal(estimator):
    model, (x, y) = open_model(fitted(estimator, 2)), records(2)
    x, y, member = x[::2], y[::2], MEMBER[::2]
    found = leaf_scores(model, x, y, SETTINGS, members=SIZE // 2)
    assert auc(member, found.scores) > 0.7
    assert check_leaves(model, x, y, member).holds


def test_duplicates_share_a_score_and_leave_the_others_theirs():
    model, (x, y) = open_model(fitted(light(), 2)), records(2)
    rows = np.r_[np.arange(len(y)), np.arange(20)]
    scores = leaf_scores(model, x[rows], y[rows], SETTINGS).scores
    assert np.array_equal(scores[:20], scores[-20:])
    assert scores[SIZE:-20].max() < scores[:20].min() <= scores[:20].max() < scores[20:SIZE].min()


@pytest.mark.parametrize("estimator", [light(), forest()], ids=type)
def test_scores_repeat_and_do_not_tie(estimator):
    model, (x, y) = open_model(fitted(estimator, 2)), records(2)
    first, second = (leaf_scores(model, x, y, SETTINGS).scores for _ in range(2))
    assert np.array_equal(first, second)
    assert len(np.unique(first)) > 0.9 * len(first)


def test_a_class_that_the_model_lacks_scores_lowest():
    model, (x, y) = open_model(fitted(light(), 2)), records(2)
    scores = leaf_scores(model, x, np.r_[y[:-1], 7], SETTINGS).scores
    assert scores[-1] == scores.min()
    assert auc(MEMBER, scores) > 0.99


def test_the_largest_leaves_give_way_to_the_memory_limit(monkeypatch):
    monkeypatch.setattr(equations, "MOST_ENTRIES", 30_000)
    assert_recovers(open_model(fitted(light(), 2)), *records(2))


@pytest.mark.parametrize(
    "estimator",
    [LogisticRegression(), xg(booster="dart", n_estimators=2), light(min_child_samples=SIZE)],
    ids=["linear", "xgboost-dart", "no-split"],
)
def test_no_trees_give_no_result(estimator):
    model, (x, y) = open_model(fitted(estimator, 2)), records(2)
    assert leaf_scores(model, x, y, SETTINGS) is None
    assert check_leaves(model, x, y, MEMBER) is None


@pytest.mark.parametrize("make", [light, xg, histogram], ids=["lightgbm", "xgboost", "histogram"])
def test_the_equations_hold_under_splits_by_category(make):
    x, y = records(2)
    many = np.digitize(x[:, 0], np.linspace(-1.5, 1.5, 9)) * 7 % 10
    frame = pd.DataFrame({"many": many, "few": (x[:, 1] > 0) * 1}).astype("category")
    frame["number"] = x[:, 2]
    options = {light: {"min_data_per_group": 5}, xg: {"enable_categorical": True}}.get(make, {})
    model = open_model(make(**options).fit(frame[MEMBER], y[MEMBER]))
    assert check_leaves(model, frame, y, MEMBER, training_size=SIZE).misfit < 1e-4
