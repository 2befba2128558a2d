"""Hugging Face's text and image classifiers: live, or as `save_pretrained` wrote them."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from miaudit.arrays import Array
from miaudit.data.inputs import Inputs
from miaudit.errors import AuditError
from miaudit.models.base import SEVERAL_TARGETS, Expectation, FileOptions, Model
from miaudit.models.network import Network, evaluating

TEXT_HEAD = "ForSequenceClassification"
IMAGE_HEAD = "ForImageClassification"
LANGUAGE_MODELS = ("ForCausalLM", "LMHeadModel")
TEXTS_A_BATCH = 32
NO_LENGTH_LIMIT = 10**9  # a tokenizer that has no limit states a huge one
WITH_ITS_TOKENIZER = "Give it as (model, tokenizer) or as a pipeline, also from --train."


class Pretrained(Network):
    """A model without its tokenizer or processor, which takes token ids or pixel values."""

    expects = Expectation()

    def __init__(self, module: PreTrainedModel) -> None:
        super().__init__(module)
        if module.main_input_name != "input_ids":
            self.expects = Network.expects

    @classmethod
    def wrap(cls, native: Any) -> Model:
        """Open a model, a pipeline, or a model paired with its tokenizer or image processor."""
        if isinstance(native, transformers.Pipeline):
            native = native.model, native.image_processor or native.tokenizer
        module, *processors = native if isinstance(native, tuple) else [native]
        if not isinstance(module, PreTrainedModel) or len(processors) > 1:
            raise AuditError(
                "Give a Hugging Face model as (model, tokenizer), as (model, image processor), or "
                "as a pipeline."
            )
        if not processors and not type(module).__name__.endswith(LANGUAGE_MODELS):
            return cls(module)
        stock = next(k for k in type(module).__mro__ if k.__module__.startswith("transformers."))
        if not stock.__name__.endswith("PreTrainedModel"):  # which is the base of a user's own head
            _check_head(stock.__name__)
        is_text = isinstance(processors[0], PreTrainedTokenizerBase)
        return (TextClassifier if is_text else ImageClassifier)(module, processors[0])

    @classmethod
    def load(cls, path: Path, options: FileOptions) -> Any:
        try:
            return _load_folder(path, options.trust_pickle)
        except (AuditError, MemoryError):
            raise
        except Exception as error:  # transformers and its compiled libraries raise many types
            raise AuditError(
                f"{path} cannot be read as a Hugging Face model: {type(error).__name__}: {error}"
            ) from error

    def prepare(self, inputs: Inputs) -> Any:
        try:
            return super().prepare(inputs if hasattr(inputs, "shape") else np.asarray(inputs))
        except ValueError:
            raise self.error(
                f"cannot read text without its tokenizer. {WITH_ITS_TOKENIZER}"
            ) from None


class _Classifier(Network):
    """Takes its task, and the names of its classes, from the model's config."""

    gives = "logits"

    def __init__(self, module: PreTrainedModel) -> None:
        super().__init__(module)
        self.name = f"Hugging Face {type(module).__name__}"
        config = module.config
        is_regressor = config.problem_type == "regression"
        if config.problem_type == "multi_label_classification" or (
            is_regressor and config.num_labels > 1
        ):
            raise self.error(SEVERAL_TARGETS)
        if is_regressor:
            self.task = "regression"
        elif config.num_labels > 1:
            self.task = "classification"
            self.class_names = [str(config.id2label[i]) for i in range(config.num_labels)]


class TextClassifier(_Classifier):
    expects = Expectation(takes_text=True)

    def __init__(self, module: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
        super().__init__(module)
        self._tokenizer = tokenizer
        self.has_gradients = False

    def prepare(self, inputs: Inputs) -> Any:
        """Return a list of texts, or of pairs of texts."""
        frame = pd.DataFrame(inputs)
        if frame.shape[1] > 2 or not frame.map(lambda cell: isinstance(cell, str)).all(axis=None):
            raise self.error(
                "takes a text, or a pair of texts, for each record. Some records hold numbers, "
                "more texts, or a missing value."
            )
        return frame.iloc[:, 0].tolist() if frame.shape[1] == 1 else frame.to_numpy().tolist()

    def predict_batch(self, inputs: Any) -> Any:
        config, tokenizer = self.native.config, self._tokenizer
        longest = tokenizer.model_max_length
        longest = min(longest, getattr(config, "max_position_embeddings", longest))
        tokens = tokenizer(inputs, truncation=longest < NO_LENGTH_LIMIT, max_length=longest)
        # Only texts of one length share a batch, so that no padding can affect a prediction.
        lengths = pd.Series(map(len, tokens["input_ids"]))
        size = 1 if getattr(config, "pad_token_id", None) is None else TEXTS_A_BATCH
        logits = np.empty((len(inputs), config.num_labels))
        with torch.no_grad(), evaluating(self.native):
            for alike in lengths.groupby(lengths).indices.values():
                for rows in np.split(alike, range(size, len(alike), size)):
                    batch = {
                        field: torch.tensor([each[i] for i in rows], device=self.native.device)
                        for field, each in tokens.items()
                    }
                    logits[rows] = self.native(**batch).logits.cpu().double().numpy()
        return {"logits": logits}


class ImageClassifier(_Classifier):
    """Its records are pixel values: the processor acts on each image file as that is read."""

    def __init__(self, module: PreTrainedModel, processor: Any) -> None:
        super().__init__(module)
        mode = "L" if getattr(module.config, "num_channels", 3) == 1 else "RGB"
        process = partial(_pixel_values, processor, mode)
        self.expects = Expectation(numbers_only=True, process_image=process)

    def prepare(self, inputs: Inputs) -> Array:
        if getattr(inputs, "dtype", None) == np.uint8:
            raise self.error("takes image files, or the `pixel_values` that its processor gives.")
        return super().prepare(inputs)


def _pixel_values(processor: Any, mode: str, image: Image.Image) -> Array:
    return np.asarray(processor(images=image.convert(mode))["pixel_values"][0], np.float32)


def _check_head(architecture: str) -> None:
    if architecture.endswith(LANGUAGE_MODELS):
        raise AuditError(
            f"The model ({architecture}) is a causal language model, which miaudit cannot audit."
        )
    if TEXT_HEAD not in architecture and IMAGE_HEAD not in architecture:
        raise AuditError(
            f"The model ({architecture}) is no classifier of whole texts or images. miaudit takes "
            f"the classes whose names end in {TEXT_HEAD} or {IMAGE_HEAD}."
        )


def _load_folder(folder: Path, trust_pickle: bool) -> tuple[PreTrainedModel, Any]:
    """Return the model with its tokenizer or processor, built from transformers' classes alone."""
    for path in sorted(folder.glob("*config.json")):
        if json.loads(path.read_bytes()).get("auto_map"):
            raise AuditError(
                f"{path} asks for code of the model's own, which miaudit never runs. If you trust "
                "it, load the model in Python and pass it to miaudit.audit()."
            )
    local = {"local_files_only": True, "trust_remote_code": False}
    config = transformers.AutoConfig.from_pretrained(folder, **local)
    _check_head(architecture := (config.architectures or [config.model_type])[0])
    transformers.logging.disable_progress_bar()
    # Given the folder, transformers would open whichever files of weights its JSON files name.
    module, found = getattr(transformers, architecture).from_pretrained(
        None,
        config=config,
        state_dict=_weights(folder, trust_pickle),
        dtype="float32",
        attn_implementation="eager",  # a config may name a kernel to download
        output_loading_info=True,
    )
    if missing := sorted(found["missing_keys"]):
        raise AuditError(f"{folder} lacks {len(missing)} of the weights, such as {missing[0]}.")
    is_text = TEXT_HEAD in architecture
    if not any(folder.glob("tokenizer*.json" if is_text else "*processor_config.json")):
        part = "tokenizer" if is_text else "processor"
        raise AuditError(f"{folder} has no {part}. Add it with {part}.save_pretrained(FOLDER).")
    loader = transformers.AutoTokenizer if is_text else transformers.AutoImageProcessor
    return module, loader.from_pretrained(folder, **local)


def _weights(folder: Path, trust_pickle: bool) -> dict[str, torch.Tensor]:
    def files(stem: str, suffix: str) -> list[Path]:
        return [*folder.glob(stem + suffix)] or sorted(folder.glob(f"{stem}-*-of-*{suffix}"))

    if paths := files("model", ".safetensors"):
        shards = [load_file(path) for path in paths]
    elif not (paths := files("pytorch_model", ".bin")):
        raise AuditError(f"{folder} holds no weights: model.safetensors is missing.")
    elif not trust_pickle:
        raise AuditError(
            f"{paths[0]} is a pickle, and loading a pickle may run code. If you trust it, add "
            "--trust-pickle. Otherwise ask for the weights as safetensors."
        )
    else:
        shards = [torch.load(path, "cpu", weights_only=True) for path in paths]
    return {name: weight for shard in shards for name, weight in shard.items()}
