"""Rotation's features for any task: a model's signal, against those of chosen references."""

from collections.abc import Sequence

import numpy as np

from miaudit.arrays import Array, Floats, Ints, Mask
from miaudit.attacks.evidence import Outputs

TINY = 1e-4  # as a share of the signal's spread
LEAST_SPREAD = 0.05  # in units of the references' disagreement; a single one shows no spread
NEAREST = 0.01  # keeps the log of a distance finite, in units of the references' disagreement


class SignalFeatures:
    """Several models' signals on the same records. Model 0 is the one under attack."""

    takes_more_references = False
    """Spreads depend on the number of references, so the target gets as many as a shadow."""

    def __init__(self, models: Sequence[Outputs], inputs: Array | None, output: int = 0) -> None:
        """`output` says which of the signal's columns to describe."""
        self.labels, width = models[0].labels, models[0].width
        self._labels = self.labels.reshape(len(self.labels), -1).T
        if len(self._labels) == width:
            self._labels = self._labels[output : output + 1]
        self._signals = np.stack([each.signal[:, output::width].mean(axis=1) for each in models])
        margins = (each.task.margin(each.signal[:, output::width]) for each in models)
        self._margins = np.stack([each.mean(axis=1) for each in margins])
        # Less the references' mean, a signal no longer holds the label's noise.
        deviations = self._signals - self._signals[1:].mean(axis=0)
        self._tiny = TINY * self._signals[1:].std() + 1e-12
        self._disagreement = np.median(np.abs(deviations[1:])) + self._tiny
        self._least_spread = LEAST_SPREAD * self._disagreement
        self._bumps, self._closeness = None, None
        if inputs is not None:
            from miaudit.attacks.rotation.neighbours import residuals

            bumps, self._closeness = residuals(inputs, deviations[:, :, None])
            self._bumps = bumps[:, :, 0]

    def describe(self, model: int, rows: Ints, weights: Floats, sides: list[Mask]) -> Floats:
        """Return the features of `rows`. `sides` choose the IN references, if any, and the OUT."""
        chosen = [np.nonzero(side.T)[1].reshape(len(rows), -1).T for side in sides]
        means = [self._signals[each, rows].mean(axis=0) for each in chosen]
        move = means[-1] - (means[0] if len(sides) > 1 else 0)
        sign = np.where(move < 0, -1, 1)  # so that training moves every record's signal down
        own = sign * self._signals[model, rows]
        move = np.abs(move) + self._tiny
        spreads = [self._signals[each, rows].std(axis=0) + self._least_spread for each in chosen]
        noise = np.linalg.norm(spreads, axis=0)
        unit = np.median(noise) + np.median(move)
        columns = [own / unit, move / noise, np.log(move / unit), self._margins[model, rows]]
        columns += [sign, *self._labels[:, rows], *sign * self._labels[:, rows]]
        columns.append(np.log(np.abs(own) + self._tiny) - np.log(np.abs(means[-1]) + self._tiny))
        for each, mean, spread in zip(chosen, means, spreads, strict=True):
            gap = own - sign * mean
            columns += [sign * mean / unit, np.log(spread / unit)]
            columns += [gap / unit, gap / noise, gap / move]
            gaps = (own - sign * self._signals[each, rows]) / self._disagreement
            columns += [gaps.min(axis=0), np.median(gaps, axis=0), gaps.max(axis=0)]
            columns.append(np.log(np.abs(gaps).min(axis=0) + NEAREST))
            columns.append(self._margins[model, rows] - self._margins[each, rows].mean(axis=0))
            if self._bumps is not None:
                bump = sign * (self._bumps[model, rows] - self._bumps[each, rows].mean(axis=0))
                columns += [bump / unit, bump / (self._bumps[each, rows].std(axis=0) + noise)]
        if self._closeness is not None:
            columns.append(self._closeness[rows])
        # The ratios have heavy tails, which would swamp the scorer's standardising.
        return np.arcsinh(np.column_stack(columns)).astype(np.float32)
