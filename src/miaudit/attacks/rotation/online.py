"""Rotation among models trained on complementary parts of the candidates."""

from collections.abc import Callable, Iterable

import numpy as np

from miaudit.arrays import Floats, Mask
from miaudit.attacks.base import Allowance, Needs, Scorer
from miaudit.attacks.evidence import Rehearsal, Trial
from miaudit.attacks.rotation.shared import MOST_SHADOWS, Features, Rotation
from miaudit.attacks.rotation.token_features import TokenFeatures
from miaudit.config.queries import Logits
from miaudit.errors import AuditError

MOST_EXAMPLES_A_SHADOW = 50_000  # records come in random order
MOST_SUBSETS = 4  # of the references, over which the target's scores are averaged
INVERSE_PENALTY = 0.03  # of the scorer of tokens


class RotationOnline(Rotation):
    """One scorer, trained with each reference as the shadow of those outside its own pair."""

    title = "Rotation online"

    def needs(self, allowance: Allowance) -> Needs:
        logits, count = (Logits(views=allowance.views),), self.count(allowance, "online")
        return Needs(logits, logits, count, "online", every_record=True, base=allowance.base)

    def fit(self, rehearsal: Rehearsal) -> Scorer:
        trial = rehearsal.trial
        trained_on, size = trial.trained_on, block_size(trial.trained_on)
        if not size or len(trained_on) < 2 * size:
            raise AuditError(
                f"rotation_online needs at least 4 models, in complementary pairs or equal blocks "
                f"of folds. These {len(trained_on)} are not."
            )
        has_tokens, blocks = trial.model.task.has_tokens, np.arange(len(trained_on)) // size
        features_of = TokenFeatures if has_tokens else self.features
        features = features_of(trial)
        examples = trained_on[:, :MOST_EXAMPLES_A_SHADOW]
        # A shadow's own block would give its members away, so it is not among its references.
        shadow_data = (
            (_describe(features, 1 + i, examples, blocks != blocks[i]), examples[i])
            for i, shadow in enumerate(trial.references[:MOST_SHADOWS])
            if shadow is not trial.model  # which is kept unseen, to judge the scorer by
        )
        classify = _learn_linear(shadow_data) if has_tokens else self.learn(shadow_data, rehearsal)

        def score(attacked: Trial) -> Floats:
            if attacked.model in trial.references:  # its features are at hand
                others = np.array([each in attacked.references for each in trial.references])
                place = 1 + trial.references.index(attacked.model)
                return classify(_describe(features, place, trained_on, others))
            own = features if attacked is trial else features_of(attacked)
            subsets = [blocks != block for block in np.unique(blocks)[:MOST_SUBSETS]]
            if own.takes_more_references:
                subsets = [np.ones(len(attacked.references), bool)]
            described = (_describe(own, 0, attacked.trained_on, each) for each in subsets)
            return np.mean([classify(each) for each in described], axis=0)

        return score


def block_size(trained_on: Mask) -> int | None:
    """How many models in a row hold every record equally often: 2 for pairs."""
    for size in range(2, len(trained_on) + 1):
        if len(trained_on) % size == 0:
            counts = trained_on.reshape(-1, size, trained_on.shape[1]).sum(axis=1)
            if (counts == counts[0, 0]).all() and 0 < counts[0, 0] < size:
                return size
    return None


def _learn_linear(shadow_data: Iterable[tuple[Floats, Mask]]) -> Callable[[Floats], Floats]:
    """Fit a logistic regression. On sums over tokens, that is a scorer of single tokens."""
    from sklearn.linear_model import LogisticRegression

    features, member = (np.concatenate(part) for part in zip(*shadow_data, strict=True))
    spread = features.std(axis=0) + 1e-6
    scorer = LogisticRegression(C=INVERSE_PENALTY, max_iter=1_000).fit(features / spread, member)
    return lambda features: scorer.decision_function(features / spread)


def _describe(
    features: Features | TokenFeatures, model: int, trained_on: Mask, usable: Mask
) -> Floats:
    rows = np.arange(trained_on.shape[1])
    nobody = np.zeros(len(rows), bool)  # the first model is no reference
    sides = [np.array([nobody, *(side & usable[:, None])]) for side in (trained_on, ~trained_on)]
    return features.describe(model, rows, np.full(len(rows), 1 / len(rows)), sides)
