"""Reading a folder that `save_pretrained` wrote, without running code or pickles from it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file

from miaudit.errors import AuditError

LOCAL = {"local_files_only": True, "trust_remote_code": False}


@contextmanager
def reading(folder: Path | str) -> Iterator[None]:
    """Turn whatever the libraries raise into an error that names the folder."""
    transformers.logging.disable_progress_bar()
    try:
        yield
    except (AuditError, MemoryError):
        raise
    except Exception as error:  # transformers and its compiled libraries raise many types
        raise AuditError(
            f"{folder} cannot be read as a Hugging Face model: {type(error).__name__}: {error}"
        ) from error


def refuse_own_code(folder: Path) -> None:
    for path in sorted(folder.glob("*config.json")):
        stated = json.loads(path.read_bytes())
        if stated.get("auto_map") or stated.get("megatron_config"):
            raise AuditError(
                f"{path} asks for code of the model's own, which miaudit never runs. If you trust "
                "it, load the model in Python and pass it to miaudit.audit()."
            )


def read_config(folder: Path) -> Any:
    refuse_own_code(folder)
    return transformers.AutoConfig.from_pretrained(folder, **LOCAL)


def load_module(kind: Any, config: Any, folder: Path, trust_pickle: bool) -> Any:
    """Return a model of one of transformers' classes with the folder's weights, in float32."""
    # Given the folder, transformers would open whichever files of weights its JSON files name.
    module, found = kind.from_pretrained(
        None,
        config=config,
        state_dict=read_weights(folder, trust_pickle),
        dtype="float32",
        # A config may name a kernel to download.
        attn_implementation="sdpa" if kind._supports_sdpa else "eager",
        output_loading_info=True,
    )
    if missing := sorted(found["missing_keys"]):
        raise AuditError(f"{folder} lacks {len(missing)} of the weights, such as {missing[0]}.")
    return module


def read_weights(
    folder: Path, trust_pickle: bool, stem: str = "model", pickle_stem: str = "pytorch_model"
) -> dict[str, torch.Tensor]:
    def files(stem: str, suffix: str) -> list[Path]:
        return [*folder.glob(stem + suffix)] or sorted(folder.glob(f"{stem}-*-of-*{suffix}"))

    if paths := files(stem, ".safetensors"):
        shards = [load_file(path) for path in paths]
    elif not (paths := files(pickle_stem, ".bin")):
        raise AuditError(f"{folder} holds no weights: {stem}.safetensors is missing.")
    elif not trust_pickle:
        raise AuditError(
            f"{paths[0]} is a pickle, and loading a pickle may run code. If you trust it, add "
            "--trust-pickle. Otherwise ask for the weights as safetensors."
        )
    else:
        shards = [torch.load(path, "cpu", weights_only=True) for path in paths]
    return {name: weight for shard in shards for name, weight in shard.items()}
