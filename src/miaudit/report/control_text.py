"""What each failed control found, in plain words."""

from miaudit.config.tasks import task_class
from miaudit.report.formatting import percent
from miaudit.report.verdict_text import (
    Summary,
    has_tokens,
    subgroup_name,
    utility,
)


def describe_failure(summary: Summary, control: str) -> str:
    """Describe what a failed control found."""
    references = summary["references"]
    measure = task_class(summary["task"]).utility_title
    match control:
        case "blind":
            columns = ", ".join(summary["differing"])
            where = f" They differ most in: {columns}." if columns else ""
            return (
                "A classifier that never sees the model tells the members from the non-members, "
                f"with an AUC of {summary['blind_auc']:.3f}, where chance is 0.5."
                f"{where} The attack's AUC of {summary['auc']:.3f} "
                "mixes that difference with any leak."
            )
        case "swapped":
            return (
                "The non-members look more like the model's training records than the members "
                "do. The two files are probably swapped."
            )
        case "fit":
            own = f"The model's {measure} on its members is {utility(summary, 'train')}"
            theirs = utility(summary, "train", of_references=True)
            if references["stand_in"] or theirs is None:
                rival = "the base model's" if has_tokens(summary) else "chance"
                return f"{own}, which is no better than {rival}."
            return f"{own}, and the references' on theirs is {theirs}."
        case "accuracy":
            return (
                f"The references are unlike the model. On held-out records their {measure} is "
                f"{utility(summary, 'test', of_references=True)}, and the model's is "
                f"{utility(summary, 'test')}."
            )
        case "expected_leak":
            expected, worst = references["expected"], summary["worst"]
            text = (
                "The model leaks far less than models of its recipe do, so it probably did not "
                "train on these members alone, as they were given."
            )
            if expected:
                text += (
                    f" The attack's AUC is {expected['auc']:.3f} on the references, and "
                    f"{expected['target_auc']:.3f} on the model."
                )
            if worst["references"]:
                share = percent(worst["tpr"])
                text += f" In {subgroup_name(worst)} they give away {share} of their members."
            return text
        case "size":
            return "By the model's own count, it trained on more records than there are members."
        case "excess_leak":
            return (
                "The model gives away more than the fold models do, overall or in some class or "
                "group, so they were not trained as it was."
            )
        case "agreement":
            return (
                "The model's predictions differ from the references' far more than those differ "
                "from each other, so it did not train on these records as they did."
            )
    return (
        "The model predicts almost exactly as the references do on average. It was probably "
        "trained on both files, so that the non-members are members too."
    )
