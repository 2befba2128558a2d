"""The wording of an audit of a recipe, whose figures are not measured on the model itself."""

from miaudit.report.formatting import percent
from miaudit.report.verdict_text import Summary, units, verdict_label

ASSUMPTION = (
    "The model leaks as other models of its recipe do. Each member counts once as a "
    "member of one fold model, and once as a non-member of the fold model that left it out."
)


def title(summary: Summary, usual: str) -> str:
    """Return the title, given the one that an audit of the model itself would have."""
    if summary["verdict"] == "confounded":
        return "Confounded: the estimate for the recipe does not describe this model"
    headline = usual.partition(". ")[0]
    return f"{headline}. This is an estimate for the recipe"


def introduction(summary: Summary) -> str:
    return (
        f"No {units(summary)} were held out, so the figures are an estimate for the training "
        f"recipe, and were not measured on this very model. {method(summary)}"
    )


def method(summary: Summary) -> str:
    """Say which models were attacked."""
    references = summary["references"]
    recipe = "a substitute recipe" if references["stand_in"] else "the recipe"
    return (
        f"miaudit trained {summary['fold_models']} fold models by {recipe}, each on about "
        f"{references['training_size']:,} of the {references['target_training_size']:,} training "
        "records, and attacked those."
    )


def figures(summary: Summary) -> str:
    """Give the verdict, the TPR at 1% FPR and the AUC in one sentence."""
    tpr, low, high = (percent(summary[f"tpr_at_fpr_0.01{end}"]) for end in ("", "_low", "_high"))
    return (
        f"The result is: {verdict_label(summary)}. An attacker could name {tpr} of their members "
        f"at 1% false alarms (95% interval {low} to {high}), and the AUC is {summary['auc']:.3f}."
    )


def beside_stored_records(summary: Summary) -> list[str]:
    """Set what was found in the model's own file apart from what was estimated."""
    if summary["basis"] != "recipe":
        return []
    return [
        f"Those records were found in this very file. No {units(summary)} were held out, so all "
        f"other figures are an estimate for the recipe. {method(summary)}"
    ]
