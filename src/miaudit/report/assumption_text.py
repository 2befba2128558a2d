"""What an audit assumed, in plain words."""

from miaudit.config.tasks import task_class
from miaudit.report import language_text, recipe_text
from miaudit.report.file_text import ALL_MEMBERS_HELD
from miaudit.report.verdict_text import (
    Summary,
    has_tokens,
)

SIZE_MISMATCH = 0.05  # between a reference's training set and the model's, as a share


def assumptions(summary: Summary) -> list[str]:
    """List what the audit assumed about the attacker and the data."""
    references = summary["references"]
    outputs = "confidences" if task_class(summary["task"]).has_classes else "predictions"
    sees = "only the predicted class" if summary["labels_only"] else f"the model's {outputs}"
    asks = "once" if summary["views"] == 1 else f"in {summary['views']} variations"
    lines = [
        f"The attacker has each record in full, with its label, asks about it {asks}, and "
        f"sees {sees}.",
        recipe_text.ASSUMPTION
        if summary["basis"] == "recipe"
        else "The members and the non-members come from one source, and were split at random.",
    ]
    if summary["unit"] == "person":
        lines.append(
            f"The attacker has all of a person's records, and adds up their evidence. The "
            f"{summary['members']:,} attacked members have {summary['member_records']:,} records. "
            "A person counts under the rarest class and group that their records have."
        )
    if has_tokens(summary):
        lines[0] = language_text.ATTACKER
    elif summary["release"] == "file":
        lines.append(f"The attacker has the model's file. {ALL_MEMBERS_HELD}")
    lines += [f"The attack {reason}" for reason in summary["stepped_aside"].values()]
    if references["count"]:
        line = f"The attacker has {references['count']} reference models: {references['recipe']}."
        if summary["online"]:
            line += " They trained on the attacked records, so the attacker knows those in advance."
        lines.append(line)
    if size := references["training_size"]:
        own = references["target_training_size"]
        sizes = f"reference trained on {size:,} records, and the model on {own:,}."
        if summary["basis"] == "model" and abs(size / own - 1) > SIZE_MISMATCH:
            lines.append(f"A mismatch in size: a {sizes} That can understate the risk.")
        else:
            lines.append(f"A {sizes}")
    if count := summary["unused_columns"]:
        lines.append(
            f"Changing {count:,} of the columns did not change the model's answers, so a "
            "difference between records in those was ignored."
        )
    lines += [f"Set aside: {count:,} rows ({why})." for why, count in summary["set_aside"].items()]
    return [*lines, *summary["caveats"]]
