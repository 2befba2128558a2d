"""SACRO-ML's LiRA with its defaults, on a case in the working directory. It has its own venv."""

import json
import pickle
from pathlib import Path

import numpy as np
from sacroml.attacks.likelihood_attack import LIRAAttack
from sacroml.attacks.target import Target
from sklearn.neural_network import MLPClassifier

# A float32 probability of 1 makes its scores NaN. Widening them leaves its training as it is.
_narrow = MLPClassifier.predict_proba
MLPClassifier.predict_proba = lambda model, inputs: _narrow(model, inputs).astype(float)

model, members, nonmembers = pickle.loads(Path("case.pickle").read_bytes())
attack = LIRAAttack()
attack.attack(
    Target(
        model=model,
        X_train=members[0],
        y_train=members[1],
        X_test=nonmembers[0],
        y_test=nonmembers[1],
    )
)
(metrics,) = attack.attack_metrics
fpr, tpr = np.array(metrics["fpr"]), np.array(metrics["tpr"])
figures = {f"tpr_at_fpr_{most}": tpr[fpr <= most].max() for most in (0.01, 0.001)}
Path("peer.json").write_text(json.dumps(figures | {"auc": metrics["AUC"]}))
