"""Comparing a language model with IN and OUT references, token by token."""

from collections.abc import Sequence

import numpy as np

from miaudit.arrays import Floats, Mask
from miaudit.data.tokens import Tokens
from miaudit.errors import InapplicableError

SATURATION = 1.2  # a difference counts less and less beyond so many times its usual size
SMALLEST = 0.01  # keeps the log of a loss or of a difference finite, in nats
SHRINKAGE = 0.05  # of the covariance towards its diagonal, given many texts
MOST_FITTED_TOKENS = 200_000  # the texts come in random order


class Comparison:
    """What the references show of how training on a text moves its tokens' four signals.

    It is fitted on the references and the base model alone, and never on the attacked model.
    """

    def __init__(self, references: Sequence[Tokens], trained_on: Mask, base: Tokens | None) -> None:
        if not (trained_on.any(axis=0) & ~trained_on.all(axis=0)).all():
            raise InapplicableError("needs references that did and did not train on each text.")
        self._layout = references[0]
        self._inside = _mean_values(references, trained_on)
        self._outside = _mean_values(references, ~trained_on)
        self.context = _context((self._inside + self._outside) / 2, base)
        """Of shape (tokens, features): how hard each token is, whoever trained on it."""
        self._scale = SATURATION * _usual_size(self._inside - self._outside, self.context)
        self.gap = np.tanh((self._inside - self._outside) / self._scale)
        """Of shape (tokens, 4): IN less OUT, between −1 and 1."""
        self._weights = self.context @ self._discriminant()

    def offset(self, model: Tokens) -> Floats:
        """Return 2·model − IN − OUT for each token and signal, with both differences saturated."""
        sides = self._inside, self._outside
        return np.add(*(np.tanh((model.values - side) / self._scale) for side in sides))

    def evidence(self, offset: Floats) -> Floats:
        """Return each token's evidence of membership: the weighted sum of its four offsets.

        It is centred on its mean, but no higher than half-way from the midpoint to OUT. So
        non-members stay near 0 at every length, even if most of the texts are members.
        """
        evidence = (self._weights * offset).sum(axis=1)
        of_outside = -(self._weights * self.gap).sum(axis=1).mean()
        return evidence - min(evidence.mean(), of_outside / 2)

    def scores(self, offset: Floats) -> Floats:
        """Return each text's sum of evidence, scaled so that noise is alike at every length."""
        return self._layout.sum(self.evidence(offset)) / np.sqrt(self._layout.lengths)

    def pooled_products(self, factors: Floats, per_token: Floats) -> Floats:
        """Multiply each column of `factors` with each of `per_token`, and sum over each text.

        The products are centred, and the sums are scaled as `scores` are.
        """
        sums = np.hstack([self._layout.sum(factor[:, None] * per_token) for factor in factors.T])
        lengths = self._layout.lengths[:, None]
        return (sums - lengths * sums.sum(axis=0) / lengths.sum()) / np.sqrt(lengths)

    def _discriminant(self) -> Floats:
        """Return Fisher's weights for telling IN from OUT, of shape (context features, 4).

        The covariance is that of whole texts, since the tokens of one text share their noise.
        """
        mean = (self.context.T @ self.gap).ravel() / len(self.gap)
        noise = self.pooled_products(self.context, self.gap)
        covariance = noise.T @ noise / len(noise)
        ridge = (SHRINKAGE + len(mean) / len(noise)) * covariance.diagonal() + 1e-9
        weights = np.linalg.solve(covariance + np.diag(ridge), mean)
        return weights.reshape(-1, self.gap.shape[1]).astype(np.float32)


def _mean_values(models: Sequence[Tokens], chosen: Mask) -> Floats:
    """Return each token's signals, averaged over the models that are `chosen` for its text."""
    shares = (chosen / chosen.sum(axis=0)).astype(np.float32)
    total = np.zeros_like(models[0].values)
    for model, share in zip(models, shares, strict=True):
        total += model.repeat(share)[:, None] * model.values
    return total


def _context(middle: Floats, base: Tokens | None) -> Floats:
    """Return a constant, and standardised features of the references' mean signals."""
    log_p = middle[:, 0].clip(max=0)
    columns = [np.log(SMALLEST - log_p), *middle[:, 1:].T]
    if base:
        columns.append(np.arcsinh(log_p - base.log_p))
    standard = ((each - each.mean(dtype=float)) / (each.std() + SMALLEST) for each in columns)
    return np.stack([np.ones(len(middle)), *standard], axis=1, dtype=np.float32)


def _usual_size(differences: Floats, context: Floats) -> Floats:
    """Return the size that each difference has in such a context, by a regression of its log."""
    features, fitted = np.c_[context, context[:, 1:] ** 2], slice(MOST_FITTED_TOKENS)
    sizes = np.log(np.abs(differences[fitted]) + SMALLEST)
    slopes = np.linalg.lstsq(features[fitted], sizes, rcond=1e-5)[0]
    return np.exp((features @ slopes).clip(sizes.min(), sizes.max()))
