"""Open a user's file, object or endpoint as a `Model`."""

import os
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from miaudit.config.audit import AuditSettings
from miaudit.errors import AuditError
from miaudit.models.base import FileOptions, Model
from miaudit.models.function import Function
from miaudit.models.pickled_names import as_main_module, missing_code
from miaudit.models.registry import KINDS
from miaudit.store.entries import Store

TORCH_PICKLES = {".pt", ".pth", ".ckpt"}
PICKLES = {".pkl", ".pickle", ".joblib", ".sav", ".gz", ".z", *TORCH_PICKLES}
PICKLE_MAGIC = b"\x80"


def open_target(model: Any, network: Any, settings: AuditSettings, store: Store) -> Model:
    """Open the model under audit: the user's file or object or, without one, the endpoint."""
    target: Model
    if model is None:
        from miaudit.models.endpoint import Endpoint

        target = Endpoint(settings, store)
    else:
        with as_main_module(settings.definitions):
            target = open_model(model, users_function(network, "--network"), settings.trust_pickle)
    target.outputs = [word.strip() for word in (settings.outputs or "").split(",") if word.strip()]
    target.is_target = True
    if target.task == "multilabel" and settings.task in ("classification", "multioutput"):
        return target  # scikit-learn has these names for it too
    if settings.task and not target.suits(settings.task):
        raise target.error(f"is for {target.task}, and --task is {settings.task}. Leave it out.")
    target.task = settings.task or target.task
    return target


def open_model(model: Any, network: Any = None, trust_pickle: bool = False) -> Model:
    """Open a path, an object of a registered library, a function, or an object with `predict`."""
    if isinstance(model, str | os.PathLike):
        model = _load(Path(model), FileOptions(network, trust_pickle))
    if isinstance(model, Model):
        return model
    packages = {base.__module__.partition(".")[0] for base in type(model).__mro__}
    if isinstance(model, bytes):  # a serialised graph
        packages = {"onnx"}
    elif isinstance(model, tuple):  # a model with its tokenizer
        packages = {type(part).__module__.partition(".")[0] for part in model} & {"transformers"}
    for package, kind in KINDS.items():
        if package in packages:
            return kind.model_class().wrap(model)
    if callable(model) or hasattr(model, "predict") or hasattr(model, "predict_proba"):
        return Function(model)
    raise AuditError(f"A {type(model).__name__} is no model: it cannot be called, or `predict`.")


def users_function(given: Any, option: str) -> Any:
    """Import the `MODULE:FUNCTION` that was given for an option. A function is returned as is."""
    if not isinstance(given, str):
        return given
    module, _, name = given.rpartition(":")
    try:
        return resolve_name(f"{module.removesuffix('.py').replace('/', '.')}:{name}")
    except (ImportError, AttributeError, ValueError) as error:
        raise AuditError(
            f"Cannot import '{given}' ({error}). {option} takes MODULE:FUNCTION, with the module "
            "in the working directory or installed."
        ) from error


def _load(path: Path, options: FileOptions) -> Any:
    if path.is_dir():
        for kind in KINDS.values():
            if kind.marker and (path / kind.marker).is_file():
                return kind.model_class().load(path, options)
        raise AuditError(
            f"{path.absolute()} is a folder, and not one that `save_pretrained` wrote: it has no "
            "config.json. Give the model's file."
        )
    if not path.is_file():
        raise AuditError(f"There is no model file {path.absolute()}")
    with path.open("rb") as file:
        start = file.read(16).lstrip()
    suffix = path.suffix.lower()
    # A safetensors file starts with a length, which may equal a pickle's first byte.
    if suffix in PICKLES or (start.startswith(PICKLE_MAGIC) and suffix != ".safetensors"):
        return _unpickle(path, options)
    kinds = [kind for kind in KINDS.values() if kind.suffix == suffix]
    kinds += [kind for kind in KINDS.values() if kind.magic and start.startswith(kind.magic)]
    if not kinds:
        raise AuditError(f"{path} is in no format that miaudit reads. Those are {_formats()}.")
    return kinds[0].model_class().load(path, options)


def _unpickle(path: Path, options: FileOptions) -> Any:
    if not options.trust_pickle:
        raise AuditError(
            f"{path} is a pickle, and loading a pickle runs whatever code its author put in it. "
            f"If you trust it, add --trust-pickle. Otherwise save the model as one of {_formats()}."
        )
    try:
        if path.suffix.lower() not in TORCH_PICKLES:
            import joblib

            return joblib.load(path)
        import torch

        loaded = torch.load(path, map_location="cpu", weights_only=False)
    except Exception as error:  # a pickle may raise anything
        raise AuditError(
            f"{path} cannot be unpickled: {type(error).__name__}: {error}{missing_code(error)}"
        ) from error
    from miaudit.models.network import with_weights

    return with_weights(options.network, loaded, path) if isinstance(loaded, dict) else loaded


def _formats() -> str:
    return ", ".join(
        kind.suffix or f"{package}'s own file"
        for package, kind in KINDS.items()
        if kind.suffix or kind.magic
    )
