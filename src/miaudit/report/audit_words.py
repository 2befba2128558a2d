"""An audit's summary, in plain words."""

from typing import Any

Summary = dict[str, Any]

SIZE_MISMATCH = 0.05
CONTROLS = {
    "blind": "Without the model, members cannot be told from non-members",
    "swapped": "The non-members do not look like the training set",
    "accuracy": "The references are about as accurate as the model",
    "other_attack": "No other attack finds what the headline misses",
}
STEPS = {
    "match": "Hold non-members out at random from the same data as the members, prepare both "
    "alike, and audit again. If an id column is what differs, name it with --id.",
    "swap": "Exchange --members and --nonmembers.",
    "check": "Check that the records are prepared as in training, and that --members holds the "
    "whole training set.",
    "recipe": "Give the model's own training function, with --train.",
    "references": "Add reference models.",
    "records": "Read private/most_exposed.csv, and ask whether those records belong in training.",
    "regularise": "Make the model memorise less: shallower trees, larger leaves, fewer epochs, "
    "more regularisation. Then audit again.",
    "labels": "Return only the predicted class. That lessens the leak, but does not end it.",
    "privacy": "Train with differential privacy. It is the only defense with a guarantee.",
    "nonmembers": "Hold out more non-members: 0.1% false alarms needs several thousand.",
    "more": "Audit with more references, such as 32.",
}


def percent(share: float | None) -> str:
    return "–" if share is None else f"{100 * share:.1f}%"


def conclusion(summary: Summary) -> tuple[str, list[str]]:
    """A title, and its paragraphs."""
    title, paragraphs = {"leak": _leak, "no_leak_found": _no_leak, "confounded": _confounded}[
        summary["verdict"]
    ](summary)
    if summary["references"]["stand_in"]:
        paragraphs.append(
            "The references came from a stand-in recipe, not the model's own. That understates "
            "the risk."
        )
    if not summary["references"]["count"]:
        paragraphs.append("No reference models were used. That understates the risk, often by far.")
    if gate := summary["gate"]:
        limit = f"at most {percent(gate['fail_above'])} of members named at 1% false alarms"
        result = "passed" if gate["passed"] else "failed"
        paragraphs.append(f"The release gate {result}: it asks for a sound audit, with {limit}.")
    return title, paragraphs


def _named(summary: Summary, fpr: float) -> str:
    share, low, high = (summary[f"tpr_at_fpr_{fpr:g}{end}"] for end in ("", "_low", "_high"))
    count = round(share * summary["members"])
    return f"{count:,} ({percent(share)}; 95% interval {percent(low)} to {percent(high)})"


def _leak(summary: Summary) -> tuple[str, list[str]]:
    paragraphs = [
        f"Of {summary['members']:,} training records, an attacker could name "
        f"{_named(summary, 0.01)} while wrongly naming 1% of other records. Guessing would name 1%."
    ]
    if summary["too_few_nonmembers_0.01"]:
        paragraphs.append("With under 100 non-members, that is the figure at no false alarm.")
    elif summary["too_few_nonmembers_0.001"]:
        paragraphs.append(
            f"With no false alarm among the {summary['nonmembers']:,} non-members, it is "
            f"{_named(summary, 0.001)}. Measuring 0.1% false alarms takes 1,000 of them."
        )
    else:
        paragraphs.append(f"At 0.1% false alarms, it is {_named(summary, 0.001)}.")
    if (precision := summary["precision_at_fpr_0.01"]) is not None:
        paragraphs.append(
            f"If {100 * summary['base_rate']:g}% of the records that the attacker tries are in the "
            f"training set, then {percent(precision)} of those named at 1% false alarms really are."
        )
    return "Leak: this model reveals who was in its training set", paragraphs


def _no_leak(summary: Summary) -> tuple[str, list[str]]:
    most = (percent(summary[f"tpr_at_fpr_{fpr}_high"]) for fpr in (0.01, 0.001))
    return "No leak found by this audit", [
        f"The attack did no better than chance on {summary['members']:,} training records and "
        f"{summary['nonmembers']:,} others. At 1% false alarms it named {_named(summary, 0.01)}.",
        "This audit could have missed a leak in which the attack names up to {} of the members at "
        "1% false alarms, or {} at 0.1%. A stronger attack may find more, and a few records may "
        "be exposed where the average is not.".format(*most),
    ]


def _confounded(summary: Summary) -> tuple[str, list[str]]:
    references = summary["references"]
    if summary["cause"] == "blind":
        where = f" They differ most in: {', '.join(summary['differing'])}." * bool(
            summary["differing"]
        )
        cause = (
            "A classifier that never sees the model tells the members from the non-members, with "
            f"an AUC of {summary['blind_auc']:.3f}, where chance is 0.5.{where} The attack's AUC "
            f"of {summary['auc']:.3f} mixes that difference with any leak."
        )
    else:
        cause = {
            "swapped": "The non-members look more like the model's training records than the "
            "members do. The two files are probably swapped.",
            "accuracy": "The attack found nothing, but its references are unlike the model. On "
            f"held-out records their accuracy is {percent(references['test_accuracy'])}, and the "
            f"model's is {percent(summary['test_accuracy'])}.",
            "other_attack": "The attack that did best on the references found nothing, yet another "
            "attack does find a leak. The references are unlike the model.",
        }[summary["cause"]]
    return "Confounded: this audit cannot say whether the model leaks", [
        cause,
        "The figures below neither show a leak nor rule one out.",
    ]


def assumptions(summary: Summary) -> list[str]:
    references = summary["references"]
    sees = "only the predicted class" if summary["labels_only"] else "the model's confidences"
    asks = "once" if summary["views"] == 1 else f"in {summary['views']} variations"
    lines = [
        f"The attacker has each record in full, with its class, asks about it {asks}, and "
        f"sees {sees}.",
        "The members and the non-members come from one source, and were parted at random.",
    ]
    if references["count"]:
        knows = " They trained on the records under attack, so the attacker knows those in advance."
        lines.append(
            f"The attacker has {references['count']} reference models: {references['recipe']}."
            + knows * summary["online"]
        )
    if size := references["training_size"]:
        own = references["target_training_size"]
        mismatch = abs(size / own - 1) > SIZE_MISMATCH
        lines.append(
            f"{'A mismatch in size: a' if mismatch else 'A'} reference trained on {size:,} "
            f"records, and the model on {own:,}." + " That can understate the risk." * mismatch
        )
    lines += [f"Set aside: {count:,} rows ({why})." for why, count in summary["set_aside"].items()]
    return [*lines, *summary["caveats"]]


def next_steps(summary: Summary) -> list[str]:
    references, verdict, cause = summary["references"], summary["verdict"], summary["cause"]
    leaks = verdict == "leak"
    applying = {
        "match": cause == "blind",
        "swap": cause == "swapped",
        "check": cause in ("accuracy", "other_attack"),
        "recipe": references["stand_in"],
        "references": not references["count"],
        "records": leaks,
        "regularise": leaks,
        "labels": leaks and not summary["labels_only"],
        "privacy": verdict != "confounded",
        "nonmembers": summary["nonmembers"] < 3_000,
        "more": verdict == "no_leak_found" and 0 < references["count"] < 32,
    }
    return [STEPS[name] for name, applies in applying.items() if applies]
