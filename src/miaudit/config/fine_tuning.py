"""The recipe of a fine-tuned language model: an audit's --recipe, and a study's `fine_tuning`."""

from typing import Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from miaudit.config.base import Settings

TOKEN_SETTINGS = {"max_tokens", "long_texts", "scored", "start_token", "end_token"}


class FineTuning(Settings):
    """How a causal language model is fine-tuned. The defaults are transformers' own."""

    format_version: int = Field(1, ge=1, le=1)
    """The version of this format."""
    base: str | None = None
    """The model to start from: a Hugging Face name, or a folder with safetensors weights."""
    revision: str = "main"
    """The hub's branch, tag or commit."""
    adapter: dict[str, Any] | None = None
    """A PEFT config as in `adapter_config.json`, by default for LoRA. Without one, all weights
    train."""
    epochs: PositiveFloat = 3.0
    """Passes over the training set."""
    batch_size: PositiveInt = 8
    """Texts in each step of the optimizer, over all devices and accumulated batches."""
    learning_rate: PositiveFloat = 5e-5
    """AdamW's highest learning rate."""
    schedule: Literal["linear", "cosine", "constant"] = "linear"
    """How the learning rate falls after the warm-up."""
    warmup: float = Field(0.0, ge=0, lt=1)
    """The share of the steps over which the learning rate rises."""
    stop_at: float = Field(1.0, gt=0, le=1)
    """The share of the steps that are taken, for a checkpoint from before the end."""
    weight_decay: float = Field(0.0, ge=0)
    """AdamW's decay of the matrices."""
    max_grad_norm: PositiveFloat | None = 1.0
    """The norm that gradients are clipped to."""
    precision: Literal["float32", "bfloat16"] = "float32"
    """The precision of training's products. Scoring is always in float32."""
    max_tokens: int | None = Field(None, ge=2)
    """The most tokens that the model sees at once. By default its context length."""
    long_texts: Literal["cut", "split"] = "cut"
    """Whether the rest of a longer text is dropped, or goes into further sequences."""
    scored: Literal["answers", "all"] = "answers"
    """Whether the loss covers only completions and the assistant's turns, or prompts too. It
    always covers all of a plain text."""
    start_token: bool = False
    """Put the start token before a text, if the tokenizer does not. Chats are left alone."""
    end_token: bool = False
    """Put the end token after a text, if the tokenizer does not. Chats are left alone."""

    def untuned(self) -> "FineTuning":
        """Return the settings that matter to the base model: where it is, and its tokens."""
        return FineTuning(**self.model_dump(include={"base", "revision", *TOKEN_SETTINGS}))

    def __hash__(self) -> int:
        return hash(self.base)
