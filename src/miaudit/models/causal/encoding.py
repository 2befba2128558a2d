"""Turning texts, completions and chats into the tokens that training saw, and those it scored."""

from collections.abc import Iterator, Sequence
from os.path import commonprefix
from typing import Any, NamedTuple

import numpy as np

from miaudit.arrays import Ints, Mask
from miaudit.config.fine_tuning import TOKEN_SETTINGS, FineTuning
from miaudit.data.texts import Text
from miaudit.errors import AuditError
from miaudit.store.keys import make_key

NO_LIMIT = 10**9

Span = tuple[int, int]


class Encoded(NamedTuple):
    """A sequence of tokens. The first is never scored, since no token comes before it."""

    ids: Ints
    scored: Mask


class Encoder(NamedTuple):
    """A tokenizer with the recipe's settings. All models of an audit share one."""

    tokenizer: Any
    recipe: FineTuning
    limit: int
    """The most tokens in a sequence."""

    @classmethod
    def of(cls, tokenizer: Any, recipe: FineTuning, config: Any) -> "Encoder":
        """Return the encoder for a model with this transformers config."""
        context = getattr(config.get_text_config(), "max_position_embeddings", None) or NO_LIMIT
        if (recipe.max_tokens or 0) > context:
            raise AuditError(
                f"The recipe's max_tokens is {recipe.max_tokens:,}, and the model takes at most "
                f"{context:,}."
            )
        if (recipe.start_token or recipe.end_token) and tokenizer.eos_token_id is None:
            raise AuditError("The recipe adds a start or end token, and the tokenizer has none.")
        return cls(tokenizer, recipe, recipe.max_tokens or context)

    def key(self) -> str:
        """Return a hash of all that decides the tokens."""
        tokenizer, settings = self.tokenizer, self.recipe.model_dump(include=TOKEN_SETTINGS)
        probe = tokenizer("A Test, 12.")["input_ids"]  # shows the added tokens and the casing
        return make_key(tokenizer.get_vocab(), tokenizer.chat_template, probe, settings, self.limit)

    def whole(self, text: Text) -> Encoded:
        """Return all the tokens of a record, however many."""
        if isinstance(text, str):
            ids, scored = self._completion("", text)
        elif "messages" in text:
            ids, scored = self._chat(text["messages"], text.get("tools"))
        else:
            ids, scored = self._completion(text["prompt"], text["completion"])
        scored = scored | (self.recipe.scored == "all")
        scored[:1] = False
        return Encoded(ids, scored)

    def seen(self, text: Text) -> Encoded:
        """Return the tokens of a record that training saw."""
        end = self.limit if self.recipe.long_texts == "cut" else None
        ids, scored = self.whole(text)
        return Encoded(ids[:end], scored[:end])

    def sequences(self, text: Text) -> Iterator[Encoded]:
        """Yield a record's inputs to the model. Each starts with the previous one's last token."""
        ids, scored = self.seen(text)
        for start in range(0, len(ids), self.limit - 1):
            own = np.r_[False, scored[start + 1 : start + self.limit]]
            if own.any():
                length = np.flatnonzero(own)[-1] + 1
                yield Encoded(ids[start : start + length], own[:length])

    def _completion(self, prompt: str, completion: str) -> Encoded:
        tokenizer, text = self.tokenizer, prompt + completion
        ids, scored = self._within(text, [(len(prompt), len(text))], add_special_tokens=True)
        scored = np.maximum.accumulate(scored)  # an added end token has no place in the text
        if self.recipe.start_token and (start := _start_token(tokenizer)) not in ids[:1]:
            ids, scored = np.r_[start, ids], np.r_[False, scored]
        if self.recipe.end_token and tokenizer.eos_token_id not in ids[-1:]:
            ids, scored = np.r_[ids, tokenizer.eos_token_id], np.r_[scored, True]
        return Encoded(ids, scored)

    def _chat(self, messages: list[dict[str, Any]], tools: Any) -> Encoded:
        if not self.tokenizer.chat_template:
            raise AuditError(
                "The records are chats, and the tokenizer has no chat template. Save the tokenizer "
                "that training used beside the model, or give the chats as the texts that it saw."
            )

        def render(turns: list[dict[str, Any]], **options: Any) -> Any:
            try:
                return self.tokenizer.apply_chat_template(turns, tools=tools, **options)
            except Exception as error:  # a template may raise anything
                raise AuditError(f"The model's chat template refuses a chat: {error}") from error

        answers = [i for i, each in enumerate(messages) if each["role"] == "assistant"]
        trained = [i for i in answers if messages[i].get("weight") != 0]
        if "endgeneration" in str(self.tokenizer.chat_template) and trained == answers:
            marked = render(messages, return_dict=True, return_assistant_tokens_mask=True)
            return Encoded(np.array(marked["input_ids"]), np.array(marked["assistant_masks"], bool))
        text, spans = render(messages, tokenize=False), list[Span]()
        for i in trained if self.recipe.scored == "answers" else ():
            before = render(messages[:i], tokenize=False, add_generation_prompt=True) if i else ""
            through = render(messages[: i + 1], tokenize=False)
            spans.append(_turn_span(text, before, through, messages[i].get("content")))
        return self._within(text, spans, add_special_tokens=False)

    def _within(self, text: str, spans: Sequence[Span], add_special_tokens: bool) -> Encoded:
        """Tokenise a text, and score the tokens that overlap the spans of characters."""
        found = self.tokenizer(
            text, add_special_tokens=add_special_tokens, return_offsets_mapping=True, verbose=False
        )
        if "offset_mapping" not in found:
            raise AuditError("The tokenizer gives no offsets. Use one that has a tokenizer.json.")
        starts, ends = np.array(found["offset_mapping"], int).reshape(-1, 2).T
        scored = np.zeros(len(starts), bool)
        for start, end in spans:
            scored |= (ends > start) & (starts < end)
        return Encoded(np.array(found["input_ids"], int), scored)


def _start_token(tokenizer: Any) -> int:
    """Return the start token or, for a tokenizer without one, the token that separates texts."""
    return tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id


def _turn_span(text: str, before: str, through: str, content: Any) -> Span:
    """Locate a turn in a rendered chat, given the chat as rendered before it and through it."""
    if before and text.startswith(before) and text.startswith(through):
        return len(before), len(through)
    # Some templates render earlier turns otherwise than the last, as by dropping their reasoning.
    words = content.rpartition("</think>")[2].strip() if isinstance(content, str) else ""
    start = text.find(words, len(commonprefix([text, before])))  # noqa: RUF071 (no paths)
    if start < 0:
        raise AuditError(
            "An assistant's turn cannot be found in what the chat template renders. Give --recipe "
            "with `scored: all`, or give the chats as prompts and completions."
        )
    return start, start + len(words)
