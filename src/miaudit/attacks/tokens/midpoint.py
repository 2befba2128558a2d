"""Whether a language model's tokens lie nearer to those of IN references or of OUT references."""

from collections.abc import Sequence

from miaudit.arrays import Floats, Mask
from miaudit.attacks.base import Allowance, Needs, ReferenceAttack, Scorer
from miaudit.attacks.evidence import Rehearsal, Trial
from miaudit.attacks.tokens.comparison import Comparison
from miaudit.config.queries import Logits
from miaudit.data.tokens import Tokens


class Midpoint(ReferenceAttack):
    """A weighted sum of how far each token lies beyond the midpoint of IN and OUT references."""

    title = "Midpoint"

    def needs(self, allowance: Allowance) -> Needs:
        logits, count = (Logits(),), self.count(allowance, "online")
        return Needs(logits, logits, count, "online", reads_tokens=True, base=allowance.base)

    def fit(self, rehearsal: Rehearsal) -> Scorer:
        return self.score

    def score(self, trial: Trial) -> Floats:
        references = [each.tokens for each in trial.references]
        base = trial.base.tokens if trial.base else None
        comparison = Comparison(references, trial.trained_on, base)
        return comparison.scores(comparison.offset(trial.model.tokens))


def token_evidence(
    model: Tokens, references: Sequence[Tokens], trained_on: Mask, base: Tokens | None
) -> Floats:
    """Return how far each token suggests that the model trained on its text. 0 is neutral.

    This is the token's part in `midpoint`'s score. Without IN and OUT references for each text,
    it is the gain over the base model or, without that too, the log-probability.
    """
    if len(references) and (trained_on.any(axis=0) & ~trained_on.all(axis=0)).all():
        comparison = Comparison(references, trained_on, base)
        return comparison.evidence(comparison.offset(model))
    evidence = model.log_p - (base.log_p if base else 0)
    return evidence - evidence.mean()
