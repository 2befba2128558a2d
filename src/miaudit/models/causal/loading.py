"""Loading causal models, their tokenizers, their base models and their PEFT adapters."""

import copy
import hashlib
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import snapshot_download

from miaudit.errors import AuditError, require_extra
from miaudit.models import pretrained_folder as files
from miaudit.store.keys import make_key

ADAPTER_CONFIG = "adapter_config.json"
HUB_FILES = ["*.json", "*.txt", "*.jinja", "*.model", "model*.safetensors"]
TOKENIZER_FILES = ("tokenizer*.json", "tokenizer.model", "vocab.json")


@dataclass(frozen=True)
class Base:
    """The model that fine-tuning starts from."""

    source: Any
    """A Hugging Face name, a folder, or a live model."""
    revision: str = "main"
    trust_pickle: bool = False

    @cached_property
    def folder(self) -> Path | None:
        if isinstance(self.source, torch.nn.Module):
            return None
        if Path(self.source).is_dir():
            return Path(self.source).absolute()
        try:
            with files.reading(name := str(self.source)):
                found = snapshot_download(name, revision=self.revision, allow_patterns=HUB_FILES)
            return Path(found)
        except AuditError as error:
            raise AuditError(
                f"The base model '{self.source}' is no folder, and cannot be downloaded "
                f"({type(error.__cause__).__name__}). Name a folder or a Hugging Face model with "
                "--base or, in a recipe, `base`."
            ) from error

    @cached_property
    def config(self) -> Any:
        if self.folder is None:
            return self.source.config
        with files.reading(self.folder):
            return files.read_config(self.folder)

    @cached_property
    def key(self) -> str:
        """A hash of the weights."""
        return weights_key(self.load() if self.folder else self.source)

    def load(self, vocabulary: int = 0) -> Any:
        """Return a new copy in float32, with embeddings for at least `vocabulary` tokens."""
        if self.folder:
            module = load_causal(self.folder, self.trust_pickle)
            module.name_or_path = str(self.source)  # which an adapter's config records
        else:
            module = copy.deepcopy(self.source).float().requires_grad_()
        if vocabulary > module.get_input_embeddings().num_embeddings:
            with torch.random.fork_rng([]):
                torch.manual_seed(0)
                module.resize_token_embeddings(vocabulary)
        return module


def load_causal(folder: Path, trust_pickle: bool) -> Any:
    with files.reading(folder):
        config = files.read_config(folder)
        if getattr(config, "quantization_config", None):
            raise AuditError(f"{folder} is quantised, and scoring needs weights in float32.")
        kind = transformers.MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]
        return files.load_module(kind, config, folder, trust_pickle)


def load_tokenizer(*folders: Path | None) -> Any:
    """Return the tokenizer of the first folder that has one, or None."""
    for folder in filter(None, folders):
        if any(any(folder.glob(pattern)) for pattern in TOKENIZER_FILES):
            with files.reading(folder):
                files.refuse_own_code(folder)
                return transformers.AutoTokenizer.from_pretrained(folder, **files.LOCAL)
    return None


def with_adapter(module: Any, adapter: dict[str, Any], seed: int = 0) -> Any:
    """Return the module with a new adapter of this PEFT config, which is all that trains."""
    require_extra("peft", "text")
    import peft

    stated = {"peft_type": "LORA", "task_type": "CAUSAL_LM"} | adapter | {"inference_mode": False}
    # PEFT warns as it corrects the config for GPT-2's transposed weights.
    with warnings.catch_warnings(action="ignore"), torch.random.fork_rng([]):
        torch.manual_seed(seed)
        try:
            if stated.get("megatron_config"):  # PEFT would import a module that the config names
                raise ValueError("megatron_config is not supported")
            return peft.get_peft_model(module, peft.get_peft_config(stated))
        except (TypeError, ValueError, KeyError) as error:
            raise AuditError(f"The adapter does not suit the base model: {error}") from error


def load_adapter(folder: Path, module: Any, adapter: dict[str, Any], trust_pickle: bool) -> Any:
    """Return the base `module` with the folder's adapter, whose weights must all fit it."""
    adapted = with_adapter(module, adapter)
    import peft

    with files.reading(folder):
        saved = files.read_weights(folder, trust_pickle, "adapter_model", "adapter_model")
        needed = peft.get_peft_model_state_dict(adapted, save_embedding_layers=False).keys()
        faults = [*(needed - saved.keys())]
        faults += peft.set_peft_model_state_dict(adapted, saved).unexpected_keys
    if faults:
        raise AuditError(
            f"The adapter in {folder} does not suit the base model: {len(faults)} weights have no "
            f"counterpart, such as {min(faults)}."
        )
    return adapted


def weights_key(module: Any) -> str:
    digest = hashlib.sha256()
    for weight in module.parameters():
        digest.update(weight.detach().float().cpu().contiguous().numpy())
    return make_key(digest.hexdigest(), type(module).__name__)
