"""The wording that an audit of a language model has in place of the usual."""

from miaudit.report.verdict_text import Summary

ATTACKER = (
    "The attacker has each text in full, and sees the model's probability for every possible "
    "token in each place. No attack here reads the weights."
)
STEPS = {
    "match": "Hold non-members out at random from the same texts as the members, clean and cut "
    "both alike, and audit again. Texts of another source, date or length will not do.",
    "check": "Check that --members holds all the fine-tuning texts, that the model never trained "
    "on --nonmembers, and that the texts have the template and the length that they had in "
    "training. Check too that the references have the model's base, epochs and learning rate.",
    "recipe": "Check that --members holds all the fine-tuning texts, with the template and the "
    "length that they had in training. Then give the model's own recipe, with --recipe or --train.",
    "regularise": "Make the model memorise less: remove repeated texts, and fine-tune for fewer "
    "epochs, at a lower learning rate or with a smaller adapter. Then audit again.",
}
MISSING = {
    "recipe": "No reference model was fine-tuned, since the recipe is not known. The attacks that "
    "need none understate the risk, often by far. Give the recipe with --recipe, or a training "
    "function with --train.",
    "attacks": "Neither midpoint nor rotation_online ran. That understates the risk, often by far. "
    "Leave out --attacks, or add one of them to it.",
}


def verbatim(summary: Summary) -> str:
    """Say how many texts the model completes word for word."""
    counts = summary["verbatim"]
    text = (
        f"Given the start of a text, the model completes {counts['members']:,} of the "
        f"{summary['member_records']:,} training texts word for word, against "
        f"{counts['nonmembers']:,} of {summary['nonmember_records']:,} texts held out."
    )
    if counts["base_members"] is None:
        return text
    return f"{text} The base model completes {counts['base_members']:,} of the training texts."
