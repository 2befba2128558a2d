"""Every attack by name, in the order of the tables' rows."""

from pkgutil import resolve_name

from miaudit.attacks.base import Attack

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
}


def attack_class(name: str) -> type[Attack]:
    return resolve_name(ATTACKS[name])
