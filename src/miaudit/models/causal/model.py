"""A causal model from transformers, with or without a PEFT adapter: live, or in a folder."""

import copy
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers.decoders import DecodeStream

from miaudit.arrays import Floats, Ints
from miaudit.config.fine_tuning import FineTuning
from miaudit.data.inputs import Inputs
from miaudit.data.texts import Text, as_texts
from miaudit.data.tokens import SIGNALS
from miaudit.errors import AuditError
from miaudit.models.base import Expectation, FileOptions, Model, TrainingFunction
from miaudit.models.causal import loading
from miaudit.models.causal.encoding import Encoder
from miaudit.models.causal.fine_tuning import fine_tune
from miaudit.models.causal.loading import ADAPTER_CONFIG, Base
from miaudit.models.causal.scoring import score
from miaudit.models.language import LanguageModel
from miaudit.models.network import Network
from miaudit.models.pretrained_folder import reading, refuse_own_code
from miaudit.store.keys import make_key

CLASS_ENDINGS = ("ForCausalLM", "LMHeadModel")


def is_causal(module: Any) -> bool:
    inner = module.get_base_model() if is_peft(module) else module
    return any(kind.__name__.endswith(CLASS_ENDINGS) for kind in type(inner).__mro__)


def is_peft(module: Any) -> bool:
    return hasattr(type(module), "get_base_model")


class CausalModel(LanguageModel):
    """It can score texts once it has an `encoder`. A folder's weights are loaded on demand."""

    name = "causal language model"
    expects = Expectation(takes_text=True)
    takes_recipe = True
    encoder: Encoder
    base: Base | None = None
    recipe: TrainingFunction | None = None
    device = "cpu"
    """Where a folder's weights go. A live model stays where it is."""

    def __init__(
        self,
        native: Any,
        tokenizer: Any = None,
        folder: Path | None = None,
        trust_pickle: bool = False,
    ) -> None:
        super().__init__(native)
        self.tokenizer, self.folder, self.trust_pickle = tokenizer, folder, trust_pickle

    @classmethod
    def wrap(cls, native: Any) -> Model:
        return cls(native) if is_causal(native) else Network.wrap(native)

    @classmethod
    def load(cls, path: Path, options: FileOptions) -> Any:
        with reading(path):
            refuse_own_code(path)
        model = cls(None, loading.load_tokenizer(path), path, options.trust_pickle)
        if (kind := (model.adapter() or {}).get("task_type")) not in (None, "CAUSAL_LM"):
            raise AuditError(f"{path} holds an adapter for {kind}. Merge it, and save the model.")
        return model

    def adapter(self) -> dict[str, Any] | None:
        """Return the config of the model's PEFT adapter, as JSON has it."""
        if self.folder and (path := self.folder / ADAPTER_CONFIG).is_file():
            return json.loads(path.read_bytes())
        configs = list(getattr(self.native, "peft_config", {}).values())
        if len(configs) > 1:
            raise self.error("has several adapters. Save the one to audit, and give its folder.")
        return json.loads(json.dumps(configs[0].to_dict(), default=sorted)) if configs else None

    def load_weights(self, base: Base | None, vocabulary: int) -> None:
        """Load a folder's model, or its adapter onto the `base`."""
        if self.native is not None:
            return
        assert self.folder is not None
        if (adapter := self.adapter()) is None:
            module = loading.load_causal(self.folder, self.trust_pickle)
        elif base is None:
            raise AuditError(f"The adapter in {self.folder} names no base model. Give --base.")
        else:
            module = base.load(vocabulary)
            module = loading.load_adapter(self.folder, module, adapter, self.trust_pickle)
        self.native = module.to(self.device)

    def imitate(self, target: Model) -> None:
        assert isinstance(target, CausalModel)
        self.encoder, self.device = target.encoder, target.device
        vocabulary = self.encoder.tokenizer.get_vocab()
        if self.tokenizer and self.tokenizer.get_vocab().items() - vocabulary.items():
            raise self.error("from --train has another tokenizer than the audited model.")
        name = (self.adapter() or {}).get("base_model_name_or_path")
        self.load_weights(Base(name) if name else None, len(vocabulary))

    def input_key(self) -> str:
        return self.encoder.key()

    def training_function(self) -> TrainingFunction | None:
        return self.recipe

    def base_model(self) -> Model | None:
        return UntunedModel(self.base, self.encoder, self.device) if self.base else None

    def prepare(self, inputs: Inputs) -> Any:
        return as_texts(inputs)

    def predict_batch(self, inputs: Sequence[Text]) -> Sequence[Floats]:
        sequences = [list(self.encoder.sequences(text)) for text in inputs]
        try:
            signals = iter(score(self._in_float32(), [each for own in sequences for each in own]))
        except (RuntimeError, IndexError, ValueError) as error:
            raise self.error(f"fails on the texts: {type(error).__name__}: {error}") from error
        none = np.empty((0, len(SIGNALS)), np.float32)
        return [np.concatenate([none, *(next(signals) for _ in own)]) for own in sequences]

    def texts(self, inputs: Inputs) -> Sequence[str]:
        seen = map(self.encoder.seen, as_texts(inputs))
        return [self.encoder.tokenizer.decode(ids[scored].tolist()) for ids, scored in seen]

    def pieces(self, inputs: Inputs) -> list[list[tuple[str, bool]]]:
        backend, texts = self.encoder.tokenizer.backend_tokenizer, []
        for ids, scored in map(self.encoder.seen, as_texts(inputs)):
            stream = DecodeStream(skip_special_tokens=False)
            words = [stream.step(backend, each) or "" for each in ids.tolist()]
            texts.append(list(zip(words, scored.tolist(), strict=True)))
        return texts

    def learnt_tokens(self, inputs: Inputs) -> list[Ints]:
        tokenizer = self.encoder.tokenizer
        learnt = tokenizer.get_added_vocab()
        if self.base and (original := loading.load_tokenizer(self.base.folder)):
            known = original.get_vocab()
            learnt = {word: i for word, i in tokenizer.get_vocab().items() if word not in known}
        special = [i for i, each in tokenizer.added_tokens_decoder.items() if each.special]
        ids = np.setdiff1d(np.array([*learnt.values()], int), special)
        return [np.intersect1d(self.encoder.whole(text).ids, ids) for text in as_texts(inputs)]

    def _in_float32(self) -> Any:
        """Return the module, or a copy if the user's own has to be converted."""
        if all(each.dtype == torch.float32 for each in self.native.parameters()):
            return self.native
        return copy.deepcopy(self.native).float()


class UntunedModel(CausalModel):
    """The model before fine-tuning. Its weights are in memory only while it scores."""

    def __init__(self, base: Base, encoder: Encoder, device: str) -> None:
        super().__init__(None)
        self._source, self.encoder, self.device = base, encoder, device

    def lasting_key(self) -> str:
        return self._source.key

    def _in_float32(self) -> Any:
        return self._source.load(len(self.encoder.tokenizer)).to(self.device)


@dataclass(frozen=True)
class Tuner:
    """Fine-tunes copies of a base model by its encoder's recipe."""

    base: Base
    encoder: Encoder

    @classmethod
    def of(cls, recipe: FineTuning) -> "Tuner":
        """Return the tuner of a recipe whose base model has a tokenizer."""
        base = Base(recipe.base, recipe.revision)
        if (tokenizer := loading.load_tokenizer(base.folder)) is None:
            raise AuditError(f"The base model '{recipe.base}' has no tokenizer.")
        return cls(base, Encoder.of(tokenizer, recipe, base.config))

    def untrained(self, seed: int, device: torch.device) -> CausalModel:
        """Return the model that training starts from."""
        module = self.base.load(len(self.encoder.tokenizer))
        if (adapter := self.encoder.recipe.adapter) is not None:
            module = loading.with_adapter(module, adapter, seed)
        model = CausalModel(module.to(device))
        model.encoder = self.encoder
        return model

    def train(
        self,
        inputs: Inputs,
        _labels: None,
        seed: int,
        device: torch.device,
        checkpoint: Path | None,
    ) -> CausalModel:
        model = self.untrained(seed, device)
        if sequences := [
            each for text in as_texts(inputs) for each in self.encoder.sequences(text)
        ]:
            fine_tune(model.native, sequences, self.encoder.recipe, seed, checkpoint)
        return model

    def key(self) -> str:
        """Return a hash of all that decides the models, apart from their texts and seeds."""
        settings = self.encoder.recipe.model_dump(exclude={"base", "revision"})
        return make_key(self.base.key, self.encoder.key(), settings)

    def function(self, is_guessed: bool = False) -> TrainingFunction:
        adapter = self.encoder.recipe.adapter
        what = "all weights" if adapter is None else "an adapter"
        name = f"copies of the base model with {what} fine-tuned"
        return TrainingFunction(name, self.train, self.key, is_substitute=is_guessed, resumes=True)
