"""The published attacks on a language model. They need no reference, and at most the base model."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from miaudit.arrays import Floats
from miaudit.attacks.base import Allowance, Attack, Needs, Scorer
from miaudit.attacks.evidence import Rehearsal, Trial
from miaudit.config.queries import Logits
from miaudit.data.tokens import Tokens
from miaudit.errors import InapplicableError
from miaudit.tasks.causal_lm import VALUES

LEAST_DEVIATION = 1e-6  # of log p, which is 0 where the model is sure of the next token


class TokenAttack(Attack):
    """An attack that learns nothing from the shadow model, which only sets its thresholds."""

    needs_base: ClassVar[bool] = False

    def needs(self, allowance: Allowance) -> Needs:
        return Needs((Logits(),), reads_tokens=True, base=self.needs_base)

    def fit(self, rehearsal: Rehearsal) -> Scorer:
        return self.score

    @abstractmethod
    def score(self, trial: Trial) -> Floats: ...


class Zlib(TokenAttack):
    """The mean log-probability, over the text's compressed length."""

    title = "zlib (Carlini et al.)"

    def score(self, trial: Trial) -> Floats:
        lengths = trial.model.logits[:, 0, VALUES.index("compressed_length")]
        if not lengths.all():
            raise InapplicableError("needs the score table's column `compressed_length`.")
        return -trial.model.loss / lengths


class MinK(TokenAttack):
    """The mean log-probability of the text's least likely tokens."""

    title = "Min-K% (Shi et al.)"

    share: float = Field(0.2, gt=0, le=1)
    """The share of a text's tokens that count. At least one does."""

    def score(self, trial: Trial) -> Floats:
        tokens = trial.model.tokens
        return mean_of_lowest(tokens, tokens.log_p, self.share)


class MinKPlusPlus(MinK):
    """Min-K%, with each log-probability standardised by the model's prediction in its place."""

    title = "Min-K%++ (Zhang et al.)"

    def score(self, trial: Trial) -> Floats:
        tokens = trial.model.tokens
        standard = (tokens.log_p - tokens.mean_log_p) / tokens.std_log_p.clip(LEAST_DEVIATION)
        return mean_of_lowest(tokens, standard, self.share)


class BaseRatio(TokenAttack):
    """The mean gain in log-probability over the base model."""

    title = "Ratio to the base model"
    needs_base = True

    def score(self, trial: Trial) -> Floats:
        return trial.model.tokens.mean(gains(trial))


class Windows(TokenAttack):
    """The share of sliding windows of tokens in which the model beats the base model."""

    title = "Windows (WBC)"
    needs_base = True

    widths: tuple[PositiveInt, ...] = Field((2, 3, 4, 6, 9, 13, 18, 25, 32, 40), min_length=1)
    """The shares are averaged over these widths. A shorter text is one window."""

    def score(self, trial: Trial) -> Floats:
        tokens, gain = trial.model.tokens, gains(trial)
        return np.mean([share_of_windows(tokens, gain, width) for width in self.widths], axis=0)


class ErrorZone(TokenAttack):
    """Gains over losses against the base model, on the tokens that the model does not rank first.

    The score is gains / (gains + losses), which ranks alike and is finite. A text without losses
    ranks top, and among such texts the gains decide, so that short ones cannot crowd the top.
    """

    title = "Error zone (EZ-MIA)"
    needs_base = True

    def score(self, trial: Trial) -> Floats:
        tokens = trial.model.tokens
        gain = gains(trial) * ~tokens.ranked_first
        up, down = tokens.sum(gain.clip(min=0)), tokens.sum((-gain).clip(min=0))
        return np.divide(up, up + down, out=1 + up, where=down > 0)


def gains(trial: Trial) -> Floats:
    """Return each token's log-probability, less that under the base model."""
    assert trial.base is not None
    return trial.model.tokens.log_p - trial.base.tokens.log_p


def mean_of_lowest(tokens: Tokens, values: Floats, share: float) -> Floats:
    """Return the mean of the lowest `share` of each text's values."""
    counts = (share * tokens.lengths).astype(int).clip(min=1)
    ascending = values[np.lexsort((values, tokens.repeat(np.arange(len(tokens)))))]
    return tokens.sum(ascending * (tokens.positions < tokens.repeat(counts))) / counts


def share_of_windows(tokens: Tokens, values: Floats, width: int) -> Floats:
    """Return the share of each text's windows in which the values sum above 0."""
    widths, sums = np.minimum(width, tokens.lengths), np.r_[0, values.cumsum()]
    ends = np.arange(len(values)) + tokens.repeat(widths)
    fits = ends <= tokens.repeat(tokens.offsets[1:])
    return tokens.sum(fits & (sums.take(ends, mode="clip") > sums[:-1])) / tokens.sum(fits)
