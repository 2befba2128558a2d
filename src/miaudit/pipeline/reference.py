"""Prints docs/config-reference.md from the settings' own definitions."""

import inspect
import json
from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic_core import to_jsonable_python

from miaudit.attacks.registry import ATTACKS, attack_class
from miaudit.config.base import Settings
from miaudit.pipeline.overlay import Override
from miaudit.pipeline.schema import Config

INTRODUCTION = """# Config reference

Every key, with its type and default. [Configuring a run](config.md) has examples, and explains
`include`, `overrides`, `extends` and `vary`. `make docs` writes this page from the code.
"""
SCALARS = {
    "str": "text",
    "int": "integer",
    "float": "number",
    "bool": "true, false",
    "Path": "path",
}


def reference() -> str:
    """Return the page as Markdown."""
    sections = [INTRODUCTION]
    attacks: dict[type[Settings], str] = {attack_class(name): f"`{name}`" for name in ATTACKS}
    models = dict.fromkeys(
        each for root in (Config, Override, *attacks) for each in _settings_within(root)
    )
    for model in models:
        title = f"Attack {attacks[model]}" if model in attacks else model.__name__
        sections.append(f"## {title}\n\n{' '.join((inspect.getdoc(model) or '').split())}\n")
        if model.model_fields:
            rows = ["| Key | Type | Default | Meaning |", "| --- | --- | --- | --- |"]
            sections.append(
                "\n".join([*rows, *(_row(model, key) for key in model.model_fields), ""])
            )
    return "\n".join(sections)


def _settings_within(annotation: Any) -> Iterator[type[Settings]]:
    """Yield the settings classes that a type is or contains, at any depth."""
    if inspect.isclass(annotation) and issubclass(annotation, Settings):
        yield annotation
        inner = tuple(field.annotation for field in annotation.model_fields.values())
    else:
        inner = get_args(annotation)
    for each in inner:
        yield from _settings_within(each)


def _row(model: type[Settings], key: str) -> str:
    field = model.model_fields[key]
    default = field.get_default(call_default_factory=True)
    if field.is_required() or (key == "kind" and get_args(field.annotation) == (default,)):
        shown = "required"
    elif isinstance(default, Settings):
        shown = "see its section"
    else:
        shown = f"`{json.dumps(to_jsonable_python(default))}`".replace('"', "")
    # A subclass that only changes a default inherits the description.
    fields = (getattr(each, "model_fields", {}).get(key) for each in model.__mro__)
    meaning = next((each.description for each in fields if each and each.description), "")
    return f"| `{key}` | {_type_name(field.annotation)} | {shown} | {' '.join(meaning.split())} |"


def _type_name(annotation: Any) -> str:
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _type_name(inner[0])
    if origin is Literal:
        return ", ".join(f"`{value}`" for value in inner)
    if origin in (Union, UnionType):
        return " or ".join(_type_name(each) for each in inner if each is not NoneType)
    if origin is tuple:
        return f"list of {_type_name(inner[0])}"
    if origin is dict:
        return "mapping" if inner[1] is Any else f"name: {_type_name(inner[1])}"
    name = annotation.__name__
    return SCALARS.get(name) or f"[{name}](#{name.lower()})"


if __name__ == "__main__":
    print(reference(), end="")
