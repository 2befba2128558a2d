"""An audit's conclusion, assumptions and advice, in plain words for the model's owner."""

from miaudit.config.tasks import task_class
from miaudit.evaluation.verdict import MOST_LOW_TPR
from miaudit.report import language_text, recipe_text
from miaudit.report.formatting import exact_percent, percent
from miaudit.report.verdict_text import (
    Summary,
    failed_controls,
    has_tokens,
    subgroup_name,
    training_units,
    units,
    utility,
)

SIZE_MISMATCH = 0.05  # between a reference's training set and the model's, as a share
NOTICEABLY_WORSE = 0.0005  # a smaller difference of two TPRs is lost in rounding
ENOUGH_NONMEMBERS = 3_000
ENOUGH_REFERENCES = 32
MOST_HOLDERS = 5
IF_ONLY_SERVED = "If you only serve the model, add --release answers."
IF_ALL_MEMBERS_HELD = ("leaves", "kkt", "combined")
ALL_MEMBERS_HELD = (
    "The attacks on the file's sums and weights assume that the attacker holds all the members "
    "among the records that they try, and find far less without them."
)
STEPS = {
    "match": "Hold non-members out at random from the same data as the members, prepare both "
    "alike, and audit again. If an id column is what differs, name it with --id. If a person has "
    "several records, give --person, and hold out whole people.",
    "swap": "Exchange --members and --nonmembers.",
    "check": "Check that --members holds the whole training set, that the model never trained on "
    "--nonmembers, that --label names the column that it predicts, and that the records are "
    "scaled and encoded as in training. If it trained in a way that the references do not know, "
    "such as with sample weights, give --train.",
    "recipe": "Check that --members holds the whole training set, that --label names the column "
    "that the model predicts, and that the records are scaled and encoded as in training. Then "
    "give --train a function that trains exactly as the model was trained.",
    "hold_out": "To measure this very model, hold records out of its training at random, and give "
    "them as --nonmembers.",
    "records": "Read private/most_exposed.csv, and ask whether those records belong in training.",
    "stored": "Do not hand over this file. Drop the step that keeps records if prediction does not "
    "need it, as with a sampler, or choose a model that keeps none. Merge rare categories in the "
    "data before training, since an encoder keeps them despite min_frequency. For a vocabulary, "
    "set min_df=3.",
    "serve": "Serve the model's answers, and keep its file to yourself.",
    "regularise": "Make the model memorise less: shallower trees, larger leaves, fewer epochs, "
    "more regularisation. Then audit again.",
    "labels": "Return only the predicted class. That lessens the leak, but does not end it.",
    "privacy": "Train with differential privacy. It is the only defense with a guarantee.",
    "nonmembers": "Hold out more non-members: 0.1% false alarms needs several thousand.",
    "more": "Audit with more references, such as --references 32.",
}
MISSING = {
    "recipe": "The references came from a substitute recipe, not the model's own. That "
    "understates the risk. Give the model's training function, with --train.",
    "references": "There are too few reference models to show what leak to expect. That "
    "understates the risk, often by far. Ask for --references 4 or more or, with score tables, "
    "give --reference-scores of models that trained on some of the records in their tables.",
    "attacks": "None of the strongest attacks ran. That understates the risk, often by far. Leave "
    "out --attacks, or add lira_online or rotation_online to it.",
    "file": "miaudit could not look into all of the model's file, so it may hold more.",
}
LEAK_TITLES = {
    "low": "Leak: low risk. The model reveals little about who was in its training set",
    "moderate": "Leak: moderate risk. The model reveals some of its training records",
    "high": "Leak: high risk. The model reveals who was in its training set",
}


def conclusion(summary: Summary) -> tuple[str, list[str]]:
    """Return the verdict as a title and its paragraphs."""
    describe = {"leak": _leak, "no_leak_found": _no_leak, "confounded": _confounded}
    title, paragraphs = describe[summary["verdict"]](summary)
    if summary["missing"] and summary["risk"] == "low":
        found = "a small leak" if summary["verdict"] == "leak" else "no leak"
        title = f"Incomplete audit: it found {found}, and may have missed a large one"
    if summary["basis"] == "recipe":
        title = recipe_text.title(summary, title)
        paragraphs.insert(0, recipe_text.introduction(summary))
    if summary["stored_records"]:
        title, paragraphs = _stored(summary)
        paragraphs += recipe_text.beside_stored_records(summary) or _beside_stored(summary)
    paragraphs = [*summary["unit_notes"], *paragraphs]
    if summary["verbatim"]:
        paragraphs.append(language_text.verbatim(summary))
    if recipe := summary.get("recipe"):
        paragraphs += _estimate(recipe)
    paragraphs += _gain_from_serving(summary)
    paragraphs += [_lacking(summary, name) for name in summary["missing"]]
    if summary["gate"]:
        paragraphs.append(_gate(summary))
    return title, paragraphs


def _estimate(recipe: Summary) -> list[str]:
    """Describe the audit of the recipe that goes beside a confounded one."""
    lead = f"The members alone give an estimate for the recipe. {recipe_text.method(recipe)}"
    if recipe["verdict"] == "confounded":
        return [f"{lead} It is confounded too. {_cause(recipe, recipe['cause'])}"]
    return [
        f"{lead} {recipe_text.figures(recipe)}",
        *_worst_case(recipe),
        "To apply the release gate to the recipe, and see its full report, leave out --nonmembers.",
    ]


def _stored(summary: Summary) -> tuple[str, list[str]]:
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


def _beside_stored(summary: Summary) -> list[str]:
    """Give a failed control too, or else the attacks' figures if they show a leak of their own."""
    if failed := failed_controls(summary):
        return [_cause(summary, failed[0])]
    if summary["p_value"] > summary["level"]:
        return []
    return [f"At 1% false alarms, an attacker could name {_true_positives(summary, 0.01)}."]


def _gain_from_serving(summary: Summary) -> list[str]:
    """Set the risk from the answers beside that from the file, if the file gives away more."""
    answers = summary["answers"]
    if summary["verdict"] != "leak" or not answers or not answers["risk"]:
        return []
    paragraphs = []
    if any(each in IF_ALL_MEMBERS_HELD for each in (summary["attack"], summary["worst"]["attack"])):
        paragraphs.append(f"These figures are for the file. {ALL_MEMBERS_HELD}")
    if summary["stored_records"] or answers["worst"]["tpr"] < summary["worst"]["tpr"]:
        share = percent(answers["worst"]["tpr"])
        paragraphs.append(
            f"From the model's answers alone the risk is {answers['risk']}: at worst {share} of "
            f"the members at 1% false alarms. {IF_ONLY_SERVED}"
        )
    return paragraphs


def _lacking(summary: Summary, name: str) -> str:
    """Say what the audit lacked and, for the file, why."""
    if has_tokens(summary) and name in language_text.MISSING:
        return language_text.MISSING[name]
    if name != "file":
        return MISSING[name]
    reasons = [f"{reason[0].upper()}{reason[1:]}." for reason in summary["unseen"][:MOST_HOLDERS]]
    if summary["stored_records"] is None:
        reasons = ["It was given only the model's answers: give the file with --model."]
    elif "leaves" in summary["stepped_aside"]:
        reasons.append(f"The attack {summary['stepped_aside']['leaves']}")
    elif not reasons:
        reasons = ["Its trees were not read: leave out --attacks, or add leaves to it."]
    return " ".join([MISSING["file"], *reasons, IF_ONLY_SERVED])


def _gate(summary: Summary) -> str:
    gate, ceiling = summary["gate"], summary["ceiling"]
    limit = f"the limit of {exact_percent(gate['fail_above'])}"
    if summary["stored_records"]:
        return "The release gate failed, since the file holds training records."
    if gate["outcome"] == "failed":
        return f"The release gate failed: {percent(summary['worst']['tpr'])} is over {limit}."
    reach = f"The 95% interval for {subgroup_name(ceiling)} reaches {percent(ceiling['high'])}"
    if gate["outcome"] == "passed":
        return f"The release gate passed. {reach}, which is the highest, and is under {limit}."
    reasons = gate["reasons"]
    sentences = ["The release gate is undecided, so the model does not pass."]
    if set(reasons) - {"interval", "recipe_leaks"}:
        return f"{sentences[0]} A pass needs a complete audit in which every control holds."
    if "interval" in reasons:
        more = ", or with --references 32" if ceiling["references"] else ""
        records = "members" if summary["basis"] == "recipe" else "--nonmembers"
        sentences.append(f"{reach}, over {limit}. It narrows with more {records}{more}.")
    if "recipe_leaks" in reasons:
        expected = percent(summary["references"]["expected"]["tpr"])
        sentences.append(f"Other models of its recipe give away {expected}, over {limit}.")
    return " ".join(sentences)


def _worst_case(summary: Summary) -> list[str]:
    """Describe the worst attack, class or group, if it is worse than the headline result."""
    worst = summary["worst"]
    if worst["tpr"] < summary["tpr_at_fpr_0.01"] + NOTICEABLY_WORSE:
        return []
    if worst["kind"] != "all":
        lead = f"The risk is highest in {subgroup_name(worst)}: an attacker could name"
    elif worst["attack"] != summary["attack"]:
        lead = f"The attack {worst['attack']} does best: it could name"
    else:
        lead = "Many scores tie. Choosing among them at random, an attacker could name"
    interval = f"95% interval {percent(worst['low'])} to {percent(worst['high'])}"
    whose = "the" if worst["kind"] == "all" else "its"
    return [f"{lead} {percent(worst['tpr'])} of {whose} members at 1% false alarms ({interval})."]


def _true_positives(summary: Summary, fpr: float) -> str:
    """Format the count of true positives at an FPR, with the TPR and its interval."""
    share, low, high = (summary[f"tpr_at_fpr_{fpr:g}{end}"] for end in ("", "_low", "_high"))
    count = round(share * summary["members"])
    return f"{count:,} ({percent(share)}; 95% interval {percent(low)} to {percent(high)})"


def _leak(summary: Summary) -> tuple[str, list[str]]:
    paragraphs = [
        f"Of all {summary['members']:,} {training_units(summary)}, an attacker could name "
        f"{_true_positives(summary, 0.01)} while wrongly naming 1% of other {units(summary)}. "
        "Guessing would name 1%."
    ]
    if summary["too_few_nonmembers_0.01"]:
        paragraphs.append("With under 100 non-members, that is the figure at no false alarm.")
    elif summary["too_few_nonmembers_0.001"]:
        paragraphs.append(
            f"With no false alarm among the {summary['nonmembers']:,} non-members, it is "
            f"{_true_positives(summary, 0.001)}. Measuring 0.1% false alarms takes 1,000 of them."
        )
    else:
        paragraphs.append(f"At 0.1% false alarms, it is {_true_positives(summary, 0.001)}.")
    if (precision := summary["precision_at_fpr_0.01"]) is not None:
        paragraphs.append(
            f"If {exact_percent(summary['base_rate'])} of the {units(summary)} that the attacker "
            f"tries are in the training set, then {percent(precision)} of those named at 1% false "
            "alarms really are."
        )
    if failed := failed_controls(summary):
        paragraphs.append(f"The real leak may be larger. {_cause(summary, failed[0])}")
    return LEAK_TITLES[summary["risk"]], [*_worst_case(summary), *paragraphs]


def _no_leak(summary: Summary) -> tuple[str, list[str]]:
    return "No leak found by this audit", [
        f"The attack did no better than chance on {summary['members']:,} {training_units(summary)} "
        f"and {summary['nonmembers']:,} others. At 1% false alarms it named "
        f"{_true_positives(summary, 0.01)}.",
        "This audit could have missed a leak in which the attack names up to "
        f"{percent(summary['tpr_at_fpr_0.01_high'])} of the members at 1% false alarms, or "
        f"{percent(summary['tpr_at_fpr_0.001_high'])} at 0.1%. A stronger attack may find more, "
        f"and a few {units(summary)} may be exposed where the average is not.",
    ]


def _confounded(summary: Summary) -> tuple[str, list[str]]:
    return "Confounded: this audit cannot say how much the model leaks", [
        _cause(summary, summary["cause"]),
        _steps(summary)[_remedy(summary, summary["cause"])],
        "The figures of this audit neither measure a leak nor rule one out.",
    ]


def _steps(summary: Summary) -> dict[str, str]:
    return STEPS | language_text.STEPS if has_tokens(summary) else STEPS


def _remedy(summary: Summary, control: str) -> str:
    """Return the key in `STEPS` of the advice for a failed control."""
    if summary["basis"] == "recipe":
        return "recipe"
    return {"blind": "match", "swapped": "swap"}.get(control, "check")


def _cause(summary: Summary, control: str) -> str:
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


def next_steps(summary: Summary) -> list[str]:
    """List the advice that applies to this audit."""
    verdict, answers = summary["verdict"], summary["answers"]
    remedies = {_remedy(summary, control) for control in failed_controls(summary)}
    is_estimate = summary["basis"] == "recipe"
    leaks = summary["risk"] in ("moderate", "high")
    gives_confidences = task_class(summary["task"]).has_classes and not summary["labels_only"]
    applying = {
        **{name: name in remedies for name in ("match", "swap", "check", "recipe")},
        "records": verdict == "leak",
        "stored": summary["stored_records"],
        "serve": leaks and answers and answers["risk"] not in (None, summary["risk"]),
        "regularise": leaks and summary["worst"]["tpr"] > MOST_LOW_TPR,
        "labels": leaks and gives_confidences,
        "privacy": verdict != "confounded",
        "hold_out": is_estimate,
        "nonmembers": not is_estimate and summary["nonmembers"] < ENOUGH_NONMEMBERS,
        "more": summary["risk"] == "low" and 0 < summary["references"]["count"] < ENOUGH_REFERENCES,
    }
    return [_steps(summary)[name] for name, applies in applying.items() if applies]
