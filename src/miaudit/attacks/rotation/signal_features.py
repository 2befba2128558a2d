"""Rotation's features for any task: a model's signal, set against those of chosen references."""

from collections.abc import Sequence

import numpy as np

from miaudit.arrays import Array, Floats, Ints, Mask
from miaudit.attacks.evidence import Outputs

TINY = 1e-4  # as a share of the signal's spread


class SignalFeatures:
    """Several models' signals on the same records. Model 0 is the one under attack."""

    def __init__(self, models: Sequence[Outputs], inputs: Array | None) -> None:
        self.labels = models[0].labels
        self._signals = np.stack([model.signal.mean(axis=1) for model in models])
        self._margins = np.stack([model.margin.mean(axis=1) for model in models])
        self._bumps, self._closeness = None, None
        if inputs is not None:
            from miaudit.attacks.rotation.neighbours import residuals

            # Less the references' mean, a signal no longer holds the label's noise.
            deviations = self._signals - self._signals[1:].mean(axis=0)
            bumps, self._closeness = residuals(inputs, deviations[:, :, None])
            self._bumps = bumps[:, :, 0]

    def describe(self, model: int, rows: Ints, weights: Floats, sides: list[Mask]) -> Floats:
        """The features of `rows`. `sides` choose the IN references, if any, and the OUT ones."""
        chosen = [np.nonzero(side.T)[1].reshape(len(rows), -1).T for side in sides]
        means = [self._signals[each, rows].mean(axis=0) for each in chosen]
        # Signs are turned so that training moves every record's signal down.
        move = means[-1] - (means[0] if len(sides) > 1 else 0)
        sign, tiny = np.where(move < 0, -1, 1), TINY * self._signals[1:].std() + 1e-12
        own, move = sign * self._signals[model, rows], np.abs(move) + tiny
        spreads = [self._signals[each, rows].std(axis=0) + tiny for each in chosen]
        noise = np.linalg.norm(spreads, axis=0)
        unit = np.median(noise) + np.median(move)
        columns = [own / unit, move / noise, np.log(move / unit), self._margins[model, rows]]
        for each, mean, spread in zip(chosen, means, spreads, strict=True):
            gap = own - sign * mean
            columns += [
                sign * mean / unit,
                np.log(spread / unit),
                gap / unit,
                gap / noise,
                gap / move,
            ]
            columns.append(self._margins[model, rows] - self._margins[each, rows].mean(axis=0))
            if self._bumps is not None:
                bump = sign * (self._bumps[model, rows] - self._bumps[each, rows].mean(axis=0))
                columns += [bump / unit, bump / (self._bumps[each, rows].std(axis=0) + noise)]
        if self._closeness is not None:
            columns.append(self._closeness[rows])
        # The ratios have heavy tails, which would swamp the scorer's standardising.
        return np.arcsinh(np.column_stack(columns)).astype(np.float32)
