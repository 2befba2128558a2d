"""Every attack by name, in the order of the tables' rows."""

from pkgutil import resolve_name
from typing import Any

from pydantic import ValidationError

from miaudit.attacks.base import BaseAttack
from miaudit.config.base import describe
from miaudit.errors import AuditError, unknown

ATTACKS = {
    "loss": "miaudit.attacks.loss:Loss",
    "samia": "miaudit.attacks.samia:Samia",
    "watson": "miaudit.attacks.watson:Watson",
    "lira_offline": "miaudit.attacks.lira:LiraOffline",
    "attack_d": "miaudit.attacks.attack_d:AttackD",
    "trajectory": "miaudit.attacks.trajectory:LossTrajectory",
    "canary_offline": "miaudit.attacks.canary:CanaryOffline",
    "rapid": "miaudit.attacks.rapid:Rapid",
    "rapid_lira": "miaudit.attacks.rapid_lira:RapidLira",
    "rmia": "miaudit.attacks.rmia:Rmia",
    "lira_online": "miaudit.attacks.lira:LiraOnline",
    "canary_online": "miaudit.attacks.canary:CanaryOnline",
    "gap": "miaudit.attacks.gap:Gap",
    "boundary": "miaudit.attacks.boundary:Boundary",
    "lomime": "miaudit.attacks.lomime:Lomime",
    "rotation_offline": "miaudit.attacks.rotation.offline:RotationOffline",
    "rotation_online": "miaudit.attacks.rotation.online:RotationOnline",
    "kkt": "miaudit.attacks.kkt:Kkt",
    "lomime_joint": "miaudit.attacks.lomime_joint:LomimeJoint",
    "stored_rows": "miaudit.attacks.stored_rows:StoredRows",
    "leaves": "miaudit.attacks.leaves:Leaves",
    "zlib": "miaudit.attacks.tokens.published:Zlib",
    "min_k": "miaudit.attacks.tokens.published:MinK",
    "min_k_pp": "miaudit.attacks.tokens.published:MinKPlusPlus",
    "base_ratio": "miaudit.attacks.tokens.published:BaseRatio",
    "windows": "miaudit.attacks.tokens.published:Windows",
    "error_zone": "miaudit.attacks.tokens.published:ErrorZone",
    "midpoint": "miaudit.attacks.tokens.midpoint:Midpoint",
    "combined": "miaudit.attacks.combined:Combined",
}


def attack_class(name: str) -> type[BaseAttack]:
    return resolve_name(ATTACKS[name])


def make_attack(name: str, settings: dict[str, Any]) -> BaseAttack:
    if name not in ATTACKS:
        raise AuditError(unknown("attack", name, ATTACKS))
    try:
        return attack_class(name).model_validate(settings)
    except ValidationError as error:
        raise AuditError(f"settings.{name}: {describe(error)}") from None
