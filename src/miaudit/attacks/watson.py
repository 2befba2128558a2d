"""Watson et al.: calibrate a record's signal by its difficulty."""

from typing import Literal

import numpy as np

from miaudit.arrays import Floats, loss_of_margin, margin
from miaudit.attacks.base import Allowance, Needs, ReferenceAttack, Scorer
from miaudit.attacks.evidence import Outputs, Rehearsal, Trial
from miaudit.config.queries import GradientNorm, Logits


class Watson(ReferenceAttack):
    """A signal, less its mean over references that did not train on the record."""

    title = "Calibration (Watson et al.)"

    signal: Literal["loss", "confidence", "gradient_norm"] = "loss"
    """Minus the loss, the largest log-probability, or minus the gradient's norm."""
    source: Literal["offline", "distilled", "online"] = "offline"
    """The references: trained on other data, students of the model, or trained on halves of the
    candidates."""

    def needs(self, allowance: Allowance) -> Needs:
        white_box = self.signal == "gradient_norm"
        query = GradientNorm(views=allowance.views) if white_box else Logits(views=allowance.views)
        return Needs(
            of_model=(query,),
            of_references=(query,),
            references=self.count(allowance, self.source),
            source=self.source,
            reads_logits=self.signal == "confidence",
            access="weights" if white_box else "confidences",
            data=("table", "images") if white_box else Needs.data,
        )

    def fit(self, rehearsal: Rehearsal) -> Scorer:
        return self.calibrated

    def columns(self) -> dict[str, str]:
        return {"signal": self.signal}

    def calibrated(self, trial: Trial) -> Floats:
        return self.raw(trial.model) - trial.mean_out(self.raw)

    def raw(self, outputs: Outputs) -> Floats:
        if self.signal == "loss":
            return -outputs.loss
        if self.signal == "gradient_norm":
            return -outputs.queried["gradient_norm"].mean(axis=(1, 2), dtype=np.float64)
        logits = outputs.logits
        each_view = logits.reshape(-1, logits.shape[2])
        top_class_loss = loss_of_margin(margin(each_view, each_view.argmax(axis=1)))
        return -top_class_loss.reshape(logits.shape[:2]).mean(axis=1)
