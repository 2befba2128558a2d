"""The config file: studies, and the run that selects among them."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from miaudit.attacks.base import Allowance, BaseAttack, Needs
from miaudit.attacks.registry import ATTACKS, make_attack
from miaudit.config.audit import MAX_REFERENCES
from miaudit.config.base import Name, Settings
from miaudit.config.data import Modality, SplitSettings, UserData
from miaudit.config.displays import FigureSettings, TableSettings, metric_names
from miaudit.config.recipe import Recipe, accepted_data
from miaudit.config.tasks import DEFAULT_TASK, task_class
from miaudit.data.catalog import CATALOG
from miaudit.errors import AuditError, unknown

VARIANT = "--"
"""Joins a study's name to the values of its `vary`."""

MAX_VIEWS = 1_024
AUGMENTED_VIEWS = 8


def matching(names: Iterable[str], patterns: Iterable[str]) -> list[str]:
    """Return the names that match, in the patterns' order. A study's name matches its variants."""
    names = list(names)
    found = (
        name
        for pattern in patterns
        for name in names
        if fnmatchcase(name, pattern) or fnmatchcase(name.partition(VARIANT)[0], pattern)
    )
    return list(dict.fromkeys(found))


class Study(Settings):
    """A data set, a recipe, a split and some attacks."""

    shorthands = ("extends", "vary")

    dataset: Name
    """A named data set, or a key of `datasets`."""
    recipe: Recipe
    """The target's recipe: a key of `recipes`, or a recipe in place."""
    attacks: tuple[str, ...] = Field(
        ("loss", "watson", "lira_offline", "rmia", "rapid"), min_length=1
    )
    """The attacks to run."""
    settings: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """Each attack's settings, under its name."""
    split: SplitSettings = SplitSettings()
    """The split."""
    references: PositiveInt = 4
    """References for each offline attack."""
    reference_sampling: Literal["fresh", "fixed"] = "fresh"
    """Whether each reference trains on a fresh half of its pool, or all on the same half."""
    online_references: PositiveInt = 8
    """References for each online attack: an even number, at least 4."""
    views: int | None = Field(None, ge=1, le=MAX_VIEWS)
    """Queries for each record. By default 8 with augmentation, and 1 without."""
    attacker_recipe: Recipe | None = None
    """The recipe of the attacker's models, if not the target's."""
    attacker_dataset: Name | None = None
    """Images for the shadow and the references, if not from the target's data set."""
    control: bool = False
    """Train the target on records that are no candidates. Every attack should then be at chance."""
    paper: bool = False
    """Whether this is a paper's own setting, so that its printed figures stand beside ours."""

    @property
    def own_recipe(self) -> Recipe:
        """The recipe of the attacker's models."""
        return self.attacker_recipe or self.recipe

    def attack(self, name: str) -> BaseAttack:
        return make_attack(name, self.settings.get(name, {}))

    @property
    def allowance(self) -> Allowance:
        views = self.views or (AUGMENTED_VIEWS if self.own_recipe.augmentation else 1)
        has_base = self.own_recipe.fine_tuning is not None
        return Allowance(views, self.references, self.online_references, has_base)

    def needs(self, name: str) -> Needs:
        return self.attack(name).needs(self.allowance)

    @model_validator(mode="after")
    def _check_attacks(self) -> Self:
        for name in (*self.attacks, *self.settings):
            try:
                needs = self.needs(name)
            except AuditError as error:
                raise ValueError(str(error)) from None
            if needs.references > MAX_REFERENCES:
                raise ValueError(f"{name}: the limit is {MAX_REFERENCES:,} references")
            is_paired = needs.source == "online" and needs.calibrated
            if is_paired and (needs.references % 2 or needs.references < 4):
                raise ValueError(
                    f"{name} trains references in pairs and needs at least 4, "
                    f"so {needs.references} will not do"
                )
        for name in self.attacks:
            if objection := self.attack(name).objection(self.recipe, self.split):
                raise ValueError(f"{name} does not apply: {objection}")
        tunings = (each.fine_tuning for each in (self.recipe, self.own_recipe))
        if len({each and each.untuned() for each in tunings}) > 1:
            raise ValueError("attacker_recipe needs the base and the token settings of the recipe")
        if (self.views or 1) > 1 and not self.own_recipe.augmentation:
            raise ValueError("several views need a recipe with augmentation")
        return self


class Config(Settings):
    """The top level."""

    shorthands = ("include", "overrides")

    format_version: int = Field(1, ge=1, le=1)
    """The version of this format."""
    run: tuple[str, ...] = Field(min_length=1)
    """The studies to run: names, or patterns such as `cifar10_*`."""
    seeds: tuple[NonNegativeInt, ...] = Field((0,), min_length=1, max_length=1_000)
    """Each study runs once for each seed, with a new split and new models."""
    fprs: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = ()
    """False positive rates to report, besides 0.01 and 0.001."""
    data_dir: Path = Path("data")
    """Where downloads land, and where local copies are looked for first."""
    store_dir: Path = Path("results/store")
    """Where models, score tables and all else that is costly are kept."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` is CUDA where there is one."""
    datasets: dict[Name, UserData] = Field(default_factory=dict)
    """Your own data sets, by name."""
    recipes: dict[Name, Recipe] = Field(default_factory=dict)
    """Recipes, by name."""
    studies: dict[Name, Study] = Field(default_factory=dict)
    """Studies, by name."""
    tables: dict[Name, TableSettings] = Field(default_factory=dict)
    """What goes into `results/tables`, by file name."""
    figures: dict[Name, FigureSettings] = Field(default_factory=dict)
    """What goes into `results/figures`, by file name."""

    @property
    def selected(self) -> list[str]:
        return matching(self.studies, self.run)

    @property
    def all_fprs(self) -> tuple[float, ...]:
        return tuple(sorted({0.01, 0.001, *self.fprs}, reverse=True))

    def task(self, dataset: str) -> str:
        return getattr(self.datasets.get(dataset) or CATALOG.get(dataset), "task", DEFAULT_TASK)

    def modality(self, dataset: str) -> Modality:
        return (
            self.datasets[dataset].kind if dataset in self.datasets else CATALOG[dataset].modality
        )

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("seeds: a seed is listed twice, which would understate the spread")
        for name in self.datasets.keys() & CATALOG.keys():
            raise ValueError(f"datasets.{name}: a named data set has this name; choose another")
        self._check_patterns("run", self.run)
        for section, displays in (("tables", self.tables), ("figures", self.figures)):
            for name, display in displays.items():
                self._check_patterns(f"{section}.{name}.studies", display.studies)
                for metric in set(display.metrics) - set(known := metric_names(self.all_fprs)):
                    raise ValueError(f"{section}.{name}: {unknown('metric', metric, known)}")
                for attack in set(display.attacks) - ATTACKS.keys():
                    raise ValueError(f"{section}.{name}: {unknown('attack', attack, ATTACKS)}")
        for name, study in self.studies.items():
            if fault := self._mismatch(study):
                raise ValueError(f"studies.{name}: {fault}")
        return self

    def _check_patterns(self, place: str, patterns: Iterable[str]) -> None:
        for pattern in patterns:
            if not matching(self.studies, [pattern]):
                raise ValueError(f"{place}: {unknown('study', pattern, self.studies)}")

    def _mismatch(self, study: Study) -> str | None:
        """Return why the study's recipes or attacks do not suit its data, or None if they do."""
        known = [*CATALOG, *self.datasets]
        names = [name for name in (study.dataset, study.attacker_dataset) if name]
        for name in set(names) - set(known):
            return unknown("data set", name, known)
        modality = self.modality(study.dataset)
        holds = f"'{study.dataset}' is of the kind {modality}"
        if study.attacker_dataset and {self.modality(name) for name in names} != {"images"}:
            return "attacker_dataset works for images only"
        for recipe in (study.recipe, study.own_recipe):
            if task_class(self.task(study.dataset)).has_tokens != bool(recipe.fine_tuning):
                return (
                    "a recipe with `fine_tuning` goes with texts of the task causal_lm, and only it"
                )
            if recipe.fine_tuning:
                continue
            if modality not in accepted_data(recipe.network):
                return f"the model {recipe.name} does not suit it: {holds}"
            if not (recipe.estimator or task_class(task := self.task(study.dataset)).has_classes):
                return f"the task {task} needs a recipe with an `estimator`"
            if recipe.augmentation and modality != "images":
                return f"augmentation is for images, and {holds}"
        for attack in study.attacks:
            if modality not in (suited := study.needs(attack).data):
                return f"{attack} needs {' or '.join(suited)}, and {holds}"
        return None
