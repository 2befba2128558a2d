"""Reading a config: laying its files over each other, and expanding its shorthands."""

from functools import reduce
from itertools import product
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from miaudit.config.base import Name, Settings, describe
from miaudit.config.recipe import Recipe
from miaudit.errors import AuditError, unknown
from miaudit.pipeline.schema import VARIANT, Config, matching

Raw = dict[str, Any]

BUILT_IN_DISPLAYS = Path(__file__).with_name("displays.yaml")
RECIPE_KEYS = ("recipe", "attacker_recipe")


class Override(Settings):
    """A change to several studies at once."""

    studies: tuple[str, ...]
    """Names or patterns."""
    change: Raw
    """Keys of a study, merged into each."""


class _Outline(Settings):
    """The parts of a config that must be valid before the shorthands can be expanded."""

    include: tuple[Path, ...] = ()
    overrides: tuple[Override, ...] = ()
    recipes: dict[Name, Raw] = {}  # noqa: RUF012
    studies: dict[Name, Raw] = {}  # noqa: RUF012


class _Recipes(Settings):
    recipes: dict[str, Recipe]


def load_config(defaults: Path, overlay: Raw) -> Config:
    """Merge `overlay` over the files that it includes, and those over the file `defaults`."""
    try:
        layers = [read_config(BUILT_IN_DISPLAYS), read_config(defaults)]
        layers += _with_included(overlay, defaults.parent / "configs")
        raw = reduce(merge, map(_with_recipes_in_place, layers))
        raw["overrides"] = [each for layer in layers for each in _outline(layer).overrides]
        outline = _outline(raw)
        recipes = {name: _inherit("recipe", outline.recipes, name) for name in outline.recipes}
        _Recipes.model_validate({"recipes": recipes})  # here once, not for each study that uses one
        studies = _expand_studies(outline, recipes)
        plain = {key: value for key, value in raw.items() if key not in Config.shorthands}
        return Config.model_validate(plain | {"recipes": recipes, "studies": studies})
    except ValidationError as error:
        raise AuditError(f"The config is not valid.\n{describe(error)}") from None


def merge(base: Any, change: Any) -> Any:
    """Merge mappings recursively. Other values replace, as does a new `extends` or `kind`."""
    if not (isinstance(base, dict) and isinstance(change, dict)):
        return change
    if "extends" in change or change.get("kind", base.get("kind")) != base.get("kind"):
        return change
    return base | {key: merge(base.get(key), value) for key, value in change.items()}


def read_config(path: Path) -> Raw:
    try:
        raw = yaml.safe_load(path.read_bytes()) or {}
    except (OSError, yaml.YAMLError) as error:
        raise AuditError(f"Cannot read the config {path}: {error}") from error
    if not isinstance(raw, dict):
        raise AuditError(f"The config {path} should hold keys with their values.")
    return raw


def _outline(raw: Raw) -> _Outline:
    return _Outline.model_validate({key: raw[key] for key in _Outline.model_fields if key in raw})


def _with_included(layer: Raw, folder: Path, within: tuple[Path, ...] = ()) -> list[Raw]:
    layers = []
    for name in _outline(layer).include:
        if name in within:
            raise AuditError(f"The config {name} includes itself.")
        layers += _with_included(read_config(folder / name), folder, (*within, name))
    return [*layers, layer]


def _with_recipes_in_place(layer: Raw) -> Raw:
    studies = _outline(layer).studies
    return layer | {"studies": {name: _recipe_as_parent(each) for name, each in studies.items()}}


def _recipe_as_parent(study: Raw) -> Raw:
    """Expand `recipe: x` to `recipe: {extends: x}`, which a later layer can merge into."""
    named = (key for key in RECIPE_KEYS if isinstance(study.get(key), str))
    return study | {key: {"extends": study[key]} for key in named}


def _inherit(what: str, family: dict[str, Raw], name: str, within: tuple[str, ...] = ()) -> Raw:
    """Return the recipe or study `name`, merged over those that it `extends`."""
    if name not in family:
        raise AuditError(f"The config is not valid: {unknown(what, name, family)}")
    if name in within:
        raise AuditError(f"The config is not valid: the {what} '{name}' extends itself")
    own = dict(family[name])
    if "extends" not in own:
        return own
    return merge(_inherit(what, family, str(own.pop("extends")), (*within, name)), own)


def _expand_studies(outline: _Outline, recipes: dict[str, Raw]) -> dict[str, Raw]:
    studies: dict[str, Raw] = {}
    for name in outline.studies:
        studies |= _variants(name, _inherit("study", outline.studies, name))
    for override in outline.overrides:
        for pattern in override.studies:
            if not matching(studies, [pattern]):
                raise AuditError(f"overrides: {unknown('study', pattern, studies)}")
        for name in matching(studies, override.studies):
            studies[name] = merge(studies[name], _recipe_as_parent(override.change))
    for study in studies.values():
        for key in RECIPE_KEYS:
            if isinstance(study.get(key), dict):
                study[key] = _inherit("recipe", recipes | {"": study[key]}, "")
    return studies


def _variants(name: str, study: Raw) -> dict[str, Raw]:
    """Return a study for each combination of the values under `vary`.

    Each key is a dotted path, or several with commas between, which then change together.
    """
    vary = study.pop("vary", None) or {}
    if not isinstance(vary, dict) or not all(isinstance(v, list) and v for v in vary.values()):
        raise AuditError(f"studies.{name}.vary should give each of its keys a list of values.")
    variants = {}
    for values in product(*vary.values()):
        variant = dict(study)
        for paths, value in zip(vary, values, strict=True):
            for path in str(paths).split(","):
                keys = reversed(path.strip().split("."))
                change = reduce(lambda inner, key: {key: inner}, keys, value)
                variant = merge(variant, _recipe_as_parent(change))
        variants[VARIANT.join([name, *map(str, values)])] = variant
    return variants
