"""Rotation's features for a signal with several columns, such as one for each label."""

from collections.abc import Sequence

import numpy as np

from miaudit.arrays import Array, Floats, Ints, Mask
from miaudit.attacks.evidence import Outputs
from miaudit.attacks.gaussians import fit_gaussians, log_density, standing, whitening
from miaudit.attacks.rotation.signal_features import SignalFeatures

MOST_DESCRIBED_APART = 4  # outputs; with more, the scorer would have too many features


class JointFeatures:
    """Each output's own features, or a summary of them, and LiRA's tests on all together."""

    takes_more_references = False

    def __init__(self, models: Sequence[Outputs], inputs: Array | None) -> None:
        self.labels, self._width = models[0].labels, models[0].width
        self._outputs = [SignalFeatures(models, inputs, i) for i in range(self._width)]
        self._signals = [each.signal for each in models]

    def describe(self, model: int, rows: Ints, weights: Floats, sides: list[Mask]) -> Floats:
        """Return the features of `rows`. `sides` choose the IN references, if any, and the OUT."""
        described = (each.describe(model, rows, weights, sides) for each in self._outputs)
        apart = [next(described)]
        total = least = most = apart[0]
        for own in described:  # one at a time, since there may be hundreds
            total = total + own
            least, most = np.minimum(least, own), np.maximum(most, own)
            if self._width <= MOST_DESCRIBED_APART:
                apart.append(own)
        details = apart if len(apart) > 1 else [least, most]
        columns = [total / self._width, *details, self._tests(model, rows, sides)]
        return np.column_stack(columns).astype(np.float32)

    def _tests(self, model: int, rows: Ints, sides: list[Mask]) -> Floats:
        signals = [each[rows] for each in self._signals]
        signals = list(map(whitening(signals, sides, self._width), signals))
        fits = [fit_gaussians(signals, side, "pooled", "mean") for side in sides]
        densities = [log_density(signals[model], *fit) for fit in fits]
        tests = [*densities, densities[0] - densities[-1], standing(signals[model], *fits[-1])]
        return np.arcsinh(np.column_stack(tests))
