"""How studies, attacks and metrics are named, and their values written."""

import math

import pandas as pd

from miaudit.attacks.registry import ATTACKS, attack_class
from miaudit.config.displays import utility_metrics

ONLINE, TOO_FEW = "‡", "†"
NOTES = {
    ONLINE: "Online: the attack's models were trained on the candidates, so it must know them in "
    "advance.",
    TOO_FEW: "Too few non-members to resolve this FPR: the figure is the TPR at no false positive.",
    "±": "Standard deviation over seeds.",
    "paper:": "In brackets: the figure that the paper prints, not one of ours.",
}
TPR = "tpr_at_fpr_"

_TITLES = {
    "auc": "AUC",
    "balanced_accuracy": "Balanced accuracy",
    "best_balanced_accuracy": "Best balanced accuracy",
    "models_trained": "Models",
    "epsilon": "ε",
    "noise_multiplier": "Noise σ",
    "hours": "Measured hours",
    "hours_with_fresh_models": "Hours with fresh IN models a record, extrapolated",
    "query_budget": "Queries to the target",
    "perturbation": "ρ",
    "break_even": "Fewer queries than the direct attack past so many candidates",
    "views": "Queries a record",
    "references": "Reference models",
    "model": "Target's network",
    "attacker_model": "Attacker's network",
    "attacker_dataset": "Attacker's data",
}


def title_of(column: str) -> str:
    if column.startswith(TPR) and column[-1].isdigit():
        return f"TPR at {100 * float(column.removeprefix(TPR)):g}% FPR"
    if task := utility_metrics().get(column):
        return f"{column.partition('_')[0].capitalize()} {task.utility_title}"
    return _TITLES.get(column, column.replace("_", " ").capitalize())


def is_percentage(metric: str) -> bool:
    if task := utility_metrics().get(metric):
        return task.utility_format.endswith("%")
    return any(word in metric for word in ("accuracy", "tpr", "fpr"))


def number(metric: str, value: float, unit: bool = True) -> str:
    if pd.isna(value):
        return "–"
    if task := utility_metrics().get(metric):
        text = format(value, task.utility_format)
        return text if unit else text.removesuffix("%")
    if is_percentage(metric):
        return f"{100 * value:.1f}" + "%" * unit
    if metric.startswith("auc") or "fidelity" in metric:
        return f"{value:.3f}"
    if math.isinf(value):
        return "∞"
    whole = value >= 100 or value == int(value) or metric == "break_even"
    return f"{value:,.0f}" if whole else f"{value:.3g}"


def attack_title(row: pd.Series, with_budget: bool = True) -> str:
    title = attack_class(row["attack"]).title
    if with_budget and pd.notna(budget := row.get("query_budget")):
        title += f", {budget:,.0f} queries"
    return title + f" {ONLINE}" * bool(row["online"])


def in_table_order(results: pd.DataFrame) -> pd.DataFrame:
    """Studies as the config lists them, and attacks as the papers do."""
    ranks = {"study": list(results["study"].unique()), "attack": list(ATTACKS)}
    return results.sort_values(
        ["study", "attack"], key=lambda column: column.map(ranks[column.name].index), kind="stable"
    )


def study_titles(results: pd.DataFrame) -> dict[str, str]:
    """The data and the network, with the study's name where those do not tell it apart."""
    studies = results.drop_duplicates("study").set_index("study")
    titles = studies["dataset"] + ", " + studies["model"]
    titles = titles.where(~studies["control"], titles + ", control")
    return titles.where(
        ~titles.duplicated(keep=False), titles + " (" + titles.index + ")"
    ).to_dict()


def provenance(results: pd.DataFrame) -> str:
    """What a table or figure was made from, so that nobody takes it for the paper's."""
    data, models = (", ".join(results[column].unique()) for column in ("dataset", "model"))
    return f"Measured by miaudit on {data} with {models}; {seed_count(results)}."


def seed_count(results: pd.DataFrame) -> str:
    seeds = results["seed"].nunique()
    return f"{seeds} seed{'s' * (seeds > 1)}"
