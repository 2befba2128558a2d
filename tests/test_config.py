import re

import pytest
from helpers import ROOT, config_of, overlay_file, plan_of, tiny

from miaudit.errors import AuditError
from miaudit.pipeline.reference import reference
from miaudit.report.paper_results import load_paper_results


@pytest.mark.parametrize(
    ("overlay", "message"),
    [
        ({"seed": 1}, "unknown key 'seed'; the nearest valid one is 'seeds'"),
        (
            tiny(referencs=3),
            "studies.s: unknown key 'referencs'; the nearest valid one is 'references'",
        ),
        (
            tiny(recipe={"learning_rte": 1}),
            "'learning_rte'; the nearest valid one is 'learning_rate'",
        ),
        (tiny(recipe={"network": {"hiden": [1]}}), "'hiden'; the nearest valid one is 'hidden'"),
        (
            tiny(settings={"rapid": {"scorer": {"epoch": 1}}}),
            "settings.rapid: scorer: unknown key 'epoch'",
        ),
        (
            tiny(attacks=["lira_ofline"]),
            "attack 'lira_ofline'; the nearest valid one is 'lira_offline'",
        ),
        (tiny(dataset="Location"), "data set 'Location'; the nearest valid one is 'location'"),
        (tiny(recipe="digit_mpl"), "recipe 'digit_mpl'; the nearest valid one is 'digit_mlp'"),
        (tiny(extend="mnist_mlp"), "'extend'; the nearest valid one is 'extends'"),
        ({"includes": []}, "'includes'; the nearest valid one is 'include'"),
        ({"run": ["mnist_mpl"]}, "run: unknown study 'mnist_mpl'"),
        ({"tables": {"table2": {"studies": ["nope"]}}}, "tables.table2.studies: unknown study"),
        ({"tables": {"table2": {"metrics": ["auk"]}}}, "'auk'; the nearest valid one is 'auc'"),
        ({"seeds": [1, 1]}, "listed twice"),
        ({"format_version": 2}, "format_version"),
        ({"recipes": {"a": {"extends": "a"}}}, "extends itself"),
        ({"include": ["absent.yaml"]}, "absent.yaml"),
        ({"studies": {"$(rm x)": {}}}, "a name is up to 80 letters"),
        (tiny(recipe={"epochs": 0}), "studies.s.recipe.epochs: Input should be greater than 0"),
        (tiny(recipe={"privacy": {}}), "either noise_multiplier or epsilon"),
        (tiny(attacks=["lira_online"], online_references=5), "in pairs"),
        (tiny(references=10**6), "the limit is"),
        (tiny(views=8), "several views need a recipe with augmentation"),
        (tiny(dataset="location", attacks=["canary_offline"]), "canary_offline needs images"),
        (tiny(dataset="location", recipe={"augmentation": {}}), "augmentation is for images"),
        (tiny(dataset="cb"), "does not suit it"),
    ],
)
def test_a_fault_is_named(overlay, message):
    with pytest.raises(AuditError, match=re.escape(message)):
        config_of(overlay)


def test_values_from_the_command_line_arrive_as_strings():
    config = config_of({"seeds": ["0", "1"], "recipes": {"digit_mlp": {"learning_rate": "1e-3"}}})
    assert config.seeds == (0, 1)
    assert config.studies["digits_mlp"].recipe.learning_rate == 0.001


def test_an_overlay_changes_one_studys_recipe_in_place():
    config = config_of({"studies": {"mnist_cnn": {"recipe": {"epochs": 3}}}})
    assert config.studies["mnist_cnn"].recipe == config.recipes["digit_cnn"].model_copy(
        update={"epochs": 3}
    )
    assert config.studies["mnist_mlp"].recipe == config.recipes["digit_mlp"]


def test_vary_makes_a_study_for_each_combination():
    config = config_of(tiny(vary={"references": [1, 2], "recipe.epochs, split.size": [5, 6]}))
    assert config.selected == ["s--1--5", "s--1--6", "s--2--5", "s--2--6"]
    study = config.studies["s--2--5"]
    assert (study.references, study.recipe.epochs, study.split.size) == (2, 5, 5)
    assert study.recipe.batch_size == 32


def test_overrides_add_to_those_of_an_included_file():
    fewer = {"studies": ["cifar10_*"], "change": {"recipe": {"epochs": 2}}}
    studies = config_of({"include": ["paper.yaml"], "overrides": [fewer]}).studies
    assert [studies[f"{name}_vgg16"].recipe.epochs for name in ("cifar10", "cifar100", "svhn")] == [
        2,
        150,
        100,
    ]


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "configs").glob("*.yaml")))
def test_each_overlay_plans_without_data_and_has_the_views_that_name_it(tmp_path, name):
    plan = plan_of(tmp_path, overlay_file(name))
    views = plan.config.tables | plan.config.figures
    promised = {key for key, view in views.items() if f"configs/{name}.yaml" in view.overlays}
    assert promised | {"table1", "table2", "figure4"} <= {*plan.tables, *plan.figures}


def test_every_printed_figure_belongs_to_a_study_of_the_papers():
    studies = config_of(overlay_file("paper")).studies
    for study, attack, _ in load_paper_results():
        assert studies[study].paper
        assert attack.partition("@")[0] in ("", *studies[study].attacks)


def test_a_table_with_no_study_names_an_overlay_that_has_one(tmp_path):
    with pytest.raises(AuditError, match=r"table14\. Add --configfile configs/paper\.yaml"):
        plan_of(tmp_path, {}).table_spec("table14")


def test_the_config_reference_is_current():
    assert (ROOT / "docs/config-reference.md").read_text("utf-8") == reference(), "run `make docs`"
