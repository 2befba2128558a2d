"""Yeom et al.: members have the smaller loss."""

from miaudit.attacks.base import Allowance, Attack, Needs, Scorer
from miaudit.attacks.evidence import Rehearsal
from miaudit.config.queries import Logits


class Loss(Attack):
    """Minus the loss."""

    title = "Loss (Yeom et al.)"

    def needs(self, allowance: Allowance) -> Needs:
        return Needs(of_model=(Logits(views=allowance.views),))

    def fit(self, rehearsal: Rehearsal) -> Scorer:
        return lambda trial: -trial.model.loss
