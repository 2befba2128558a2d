"""Every kind of model, under the name of the package that defines its objects."""

from pkgutil import resolve_name
from typing import NamedTuple

from miaudit.errors import require_extra
from miaudit.models.base import Model


class Kind(NamedTuple):
    model: str
    """A subclass of `Model`, as MODULE:CLASS. It is imported on first use."""
    suffix: str | None = None
    """The suffix of its files."""
    magic: bytes | None = None
    """The first bytes of its files, if those go by any suffix."""
    extra: str | None = None
    """The extra of miaudit that installs its library."""
    marker: str | None = None
    """If its models are saved as folders: the name of a file that those hold."""

    def model_class(self) -> type[Model]:
        try:
            return resolve_name(self.model)
        except ModuleNotFoundError as error:
            if self.extra and error.name:
                require_extra(error.name, self.extra)
            raise


# An object that inherits from several of these packages gets the first.
KINDS = {
    "peft": Kind(
        "miaudit.models.causal.model:CausalModel", marker="adapter_config.json", extra="text"
    ),
    "transformers": Kind(
        "miaudit.models.huggingface:Pretrained", marker="config.json", extra="text"
    ),
    "torch": Kind("miaudit.models.network:Network", ".safetensors"),
    "xgboost": Kind("miaudit.models.xgboost_model:XgBooster", magic=b"{", extra="boosting"),
    "lightgbm": Kind("miaudit.models.lightgbm_model:LightBooster", magic=b"tree", extra="boosting"),
    "catboost": Kind("miaudit.models.catboost_model:CatBooster", ".cbm", b"CBM1", "boosting"),
    "sklearn": Kind("miaudit.models.estimator:Estimator", ".skops"),
    "onnx": Kind("miaudit.models.onnx_graph:OnnxGraph", ".onnx", extra="onnx"),
}
