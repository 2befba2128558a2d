"""What an audit says about the model's file."""

from miaudit.report.formatting import percent
from miaudit.report.verdict_text import Summary, subgroup_name

MOST_HOLDERS = 5
UNREAD = "miaudit could not look into all of the model's file, so it may hold more."
IF_ONLY_SERVED = "If you only serve the model, add --release answers."
IF_ALL_MEMBERS_HELD = ("leaves", "kkt", "combined")
ALL_MEMBERS_HELD = (
    "The attacks on the file's sums and weights assume that the attacker holds all the members "
    "among the records that they try, and find far less without them."
)


def stored(summary: Summary) -> tuple[str, list[str]]:
    """Return the title and the paragraphs for a file that holds members."""
    owners = f" of {summary['members']:,} people" if summary["unit"] == "person" else ""
    paragraphs = [
        f"The file holds {summary['stored_records']:,} of the {summary['member_records']:,} "
        f"training records{owners}, whole or by a rare string. Whoever has the file can read "
        "them out of it."
    ]
    for holder in summary["stored_in"][:MOST_HOLDERS]:
        held = [
            f"{holder['rows']:,} of the records" if holder["rows"] else "",
            f"{holder['strings']:,} of their rare strings" if holder["strings"] else "",
        ]
        paragraphs.append(f"{holder['step']} holds {' and '.join(filter(None, held))}.")
    if any(holder["strings"] for holder in summary["stored_in"]):
        paragraphs.append("A string is rare if only one or two members have it.")
    return "Leak: high risk. The model's file holds training records", paragraphs


def gain_from_serving(summary: Summary) -> list[str]:
    """Say what the file's figures assume, and give the risk from the answers if that is lower."""
    if summary["verdict"] != "leak":
        return []
    answers, paragraphs = summary["answers"], []
    if any(each in IF_ALL_MEMBERS_HELD for each in (summary["attack"], summary["worst"]["attack"])):
        paragraphs.append(f"These figures are for the file. {ALL_MEMBERS_HELD}")
    if not (answers and answers["risk"]):
        return paragraphs
    if summary["stored_records"] or answers["worst"]["tpr"] < summary["worst"]["tpr"]:
        share = percent(answers["worst"]["tpr"])
        paragraphs.append(
            f"From the model's answers alone the risk is {answers['risk']}: at worst {share} at 1% "
            f"false alarms, among {subgroup_name(answers['worst'])}. {IF_ONLY_SERVED}"
        )
    return paragraphs


def unread(summary: Summary) -> str:
    """Say why the file was not read in full."""
    reasons = [f"{reason[0].upper()}{reason[1:]}." for reason in summary["unseen"][:MOST_HOLDERS]]
    if summary["stored_records"] is None:
        reasons = ["It was given only the model's answers: give the file with --model."]
    elif "leaves" in summary["stepped_aside"]:
        reasons.append(f"The attack {summary['stepped_aside']['leaves']}")
    elif not reasons:
        reasons = ["Its trees were not read: leave out --attacks, or add leaves to it."]
    return " ".join([UNREAD, *reasons, IF_ONLY_SERVED])
