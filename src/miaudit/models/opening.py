"""From a user's file or object to a model that an audit can query."""

import os
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from miaudit.config.audit import AuditSettings
from miaudit.errors import AuditError, require_extra
from miaudit.models.base import Model
from miaudit.store.entries import Store

PICKLES = {".pkl", ".pickle", ".joblib", ".sav", ".gz", ".z", ".pt", ".pth", ".ckpt"}
TORCH_PICKLES = {".pt", ".pth", ".ckpt"}
FORMATS = ".skops, .onnx, .safetensors, XGBoost's .json and .ubj, and LightGBM's .txt"


def open_target(model: Any, network: Any, settings: AuditSettings, store: Store) -> Model:
    """The model under audit: the user's file or object or, without one, the endpoint."""
    target: Model
    if model is None:
        from miaudit.models.endpoint import Endpoint

        target = Endpoint(settings, store)
    else:
        target = open_model(model, users_function(network, "--network"), settings.trust_pickle)
    target.outputs = [word.strip() for word in (settings.outputs or "").split(",") if word.strip()]
    target.is_target = True
    if settings.task and target.task not in (None, settings.task):
        raise AuditError(f"--task is {settings.task}, and the model is one for {target.task}.")
    target.task = target.task or settings.task
    return target


def open_model(model: Any, network: Any = None, trust_pickle: bool = False) -> Model:
    if isinstance(model, str | os.PathLike):
        model = _load(Path(model), network, trust_pickle)
    libraries = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if isinstance(model, Model):
        return model
    if "torch" in libraries:
        from miaudit.models.network import Network

        return Network(model)
    if libraries & {"xgboost", "lightgbm"}:
        from miaudit.models.boosters import LightBooster, XgBooster, bare_booster

        if (booster := bare_booster(model) if "sklearn" in libraries else model) is not None:
            return XgBooster(booster) if "xgboost" in libraries else LightBooster(booster)
    if "sklearn" in libraries:
        from miaudit.models.estimator import Estimator

        return Estimator(model)
    if isinstance(model, bytes) or type(model).__name__ == "ModelProto":
        return _onnx(model if isinstance(model, bytes) else model.SerializeToString())
    if callable(model) or hasattr(model, "predict") or hasattr(model, "predict_proba"):
        from miaudit.models.function import Function

        return Function(model)
    raise AuditError(f"A {type(model).__name__} is no model: it cannot be called, or `predict`.")


def users_function(given: Any, option: str) -> Any:
    """`given` is the function itself, or `MODULE:FUNCTION`."""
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


def _load(path: Path, network: Any, trust_pickle: bool) -> Any:
    if not path.is_file():
        raise AuditError(f"There is no model file {path.absolute()}")
    with path.open("rb") as file:
        suffix, start = path.suffix.lower(), file.read(4)
    if suffix == ".safetensors":
        from miaudit.models.network import load_weights, with_weights

        return with_weights(network, load_weights(path), path)
    if suffix in PICKLES or start.startswith(b"\x80"):
        return _unpickle(path, network, trust_pickle)
    if suffix == ".skops":
        from miaudit.models.skops_file import load_skops

        return load_skops(path, trust_pickle)
    if suffix == ".onnx":
        return _onnx(str(path))
    from miaudit.models.boosters import load_lightgbm, load_xgboost

    if start == b"tree":
        return load_lightgbm(path)
    if start.lstrip().startswith(b"{"):
        return load_xgboost(path)
    raise AuditError(f"{path} is in no format that miaudit reads. Those are {FORMATS}.")


def _unpickle(path: Path, network: Any, trusted: bool) -> Any:
    if not trusted:
        raise AuditError(
            f"{path} is a pickle, and loading a pickle runs whatever code its author put in it. "
            f"If you trust it, add --trust-pickle. Otherwise save the model as one of {FORMATS}."
        )
    try:
        if path.suffix.lower() not in TORCH_PICKLES:
            import joblib

            return joblib.load(path)
        import torch

        loaded = torch.load(path, map_location="cpu", weights_only=False)
    except Exception as error:  # a pickle may raise anything
        raise AuditError(f"{path} cannot be unpickled: {type(error).__name__}: {error}") from error
    from miaudit.models.network import with_weights

    return with_weights(network, loaded, path) if isinstance(loaded, dict) else loaded


def _onnx(source: str | bytes) -> Model:
    for module in ("onnx", "onnxruntime"):
        require_extra(module, "onnx")
    from miaudit.models.onnx_graph import OnnxGraph

    return OnnxGraph(source)
