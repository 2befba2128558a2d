"""Gathering a case from a model and its records."""

import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from miaudit.arrays import Floats
from miaudit.auditing.attacking import default_attacks
from miaudit.auditing.budget import share_out
from miaudit.auditing.candidates import Candidates
from miaudit.auditing.case import Case
from miaudit.auditing.evidence import Answers, Evidence
from miaudit.auditing.features import Features
from miaudit.auditing.folds import DEFAULT_OFFLINE_REFERENCES, Design, offline_sets, online_sets
from miaudit.auditing.inputs.joining import join
from miaudit.auditing.inputs.labels import Labels
from miaudit.auditing.inputs.sources import read_source
from miaudit.auditing.probing import Probing
from miaudit.auditing.references import References, searched
from miaudit.auditing.replies import find_classes, gives_labels, log_probabilities, raise_zeros
from miaudit.auditing.staging import SEARCHES, needs_of
from miaudit.auditing.subjects.base import Inputs, Subject, Trainer, take
from miaudit.auditing.subjects.stand_ins import stand_ins
from miaudit.auditing.threads import in_threads
from miaudit.auditing.truth import Truth, part
from miaudit.config.audit import AuditSettings
from miaudit.data.columns import plain_name
from miaudit.data.dataset import check_size
from miaudit.errors import AuditError
from miaudit.signals.table import ScoreTable
from miaudit.store.entries import Store
from miaudit.store.files import checksum
from miaudit.store.keys import make_key

log = logging.getLogger(__name__)

FEATURE_NUMBERS = 2**26
FEWEST_FOR_OFFLINE = 40


def gather(
    target: Subject,
    trainer: Trainer | None,
    sources: Mapping[str, Any],
    settings: AuditSettings,
    store: Store,
) -> Case:
    candidates, truth, labels = _read(sources, target, settings)
    attacked = min(candidates.count, settings.query_budget or candidates.count)
    truth = truth.first(attacked, "beyond the query budget")
    log.info(
        "Asking the model about %d members and %d non-members",
        truth.member.sum(),
        (~truth.member).sum(),
    )
    rows = np.arange(attacked)
    replies = target.ask(take(candidates.inputs, slice(attacked)))
    classes = find_classes(target, replies, labels, settings.classes)
    labels_only = gives_labels(target, replies)
    has_population = len(candidates.population) >= max(FEWEST_FOR_OFFLINE, candidates.target_size)
    attacks = settings.attacks or default_attacks(
        labels_only, False, has_population and "population" in sources
    )
    probing = share_out(
        Probing(candidates, classes, attacked, labels_only, settings.seed),
        attacks,
        settings.query_budget,
    )
    check_size(
        "The models' answers",
        4 * (settings.references or 16) * attacked * probing.views * len(classes.names),
    )
    logits = probing.logits(target, rows, log_probabilities(target, replies, classes))
    answers, queries = {"logits": ScoreTable(rows, probing.labels[rows], None, logits)}, {}
    fingerprint = make_key(np.round(logits.clip(min=-80), 4).tobytes().hex())
    for name in probing.searches:
        answers[name], queries[name] = searched(target, probing, name, answers["logits"])
    references = References(store, probing, settings)
    online, offline, trainer, sizes = _references(
        references, probing, trainer, logits, attacks, "population" in sources, settings
    )
    tables = [each["logits"] for each in (answers, *online, *offline)]
    tables = [replace(table, values=np.require(table.values, requirements="W")) for table in tables]
    raise_zeros([table.values for table in tables])
    for each, table in zip((answers, *online, *offline), tables, strict=True):
        each["logits"] = table
    features, names = _features(take(candidates.inputs, slice(attacked)), settings.id)
    inputs = features if len(features) == attacked else None
    return Case(
        Evidence(answers, online, offline, candidates.share, labels_only, inputs, queries),
        truth,
        attacks,
        classes.names,
        target.name,
        candidates.target_size,
        sizes,
        recipe=trainer.name if trainer else "",
        stands_in=bool(trainer and trainer.stands_in),
        features=features,
        feature_names=names,
        caveats=[
            *([trainer.caveat] if trainer and trainer.caveat else []),
            *[BY_POSITION] * classes.by_position,
        ],
        hashes={"records": candidates.key, "answers": fingerprint} | file_hashes(sources),
    )


BY_POSITION = (
    "The model numbers its classes. They were taken to be the labels in sorted order; "
    "--classes gives another."
)


def file_hashes(sources: Mapping[str, Any]) -> dict[str, str]:
    paths = {
        name: Path(each) for name, each in sources.items() if isinstance(each, str | os.PathLike)
    }
    files = {f"{name} (SHA-256)": path for name, path in paths.items() if path.is_file()}
    return dict(zip(files, in_threads(checksum, files.values()), strict=True))


def _read(
    sources: Mapping[str, Any], target: Subject, settings: AuditSettings
) -> tuple[Candidates, Truth, Labels]:
    expects = target.expects
    records = join(
        {n: read_source(each, n, settings, expects) for n, each in sources.items()}, expects
    )
    labels = Labels.of(records)
    return *part(records, labels, settings.id, settings.seed), labels


def _references(
    references: References,
    probing: Probing,
    trainer: Trainer | None,
    target: Floats,
    attacks: tuple[str, ...],
    has_population: bool,
    settings: AuditSettings,
) -> tuple[list[Answers], list[Answers], Trainer | None, list[int]]:
    """The online ones, the offline ones, what made them, and the sizes of their training sets."""
    candidates, needs = probing.candidates, [needs_of(name) for name in attacks]
    wanted = [each for each in needs if each.references]
    if settings.references == 0 or (len(needs) == 1 and not wanted):
        return [], [], None, []
    asks_offline = any(each.source == "rotated" for each in wanted) or not any(
        each.online for each in wanted
    )
    goes_offline = bool(wanted) and has_population and asks_offline
    if goes_offline and len(candidates.population) < FEWEST_FOR_OFFLINE:
        raise AuditError(
            f"The population has under {FEWEST_FOR_OFFLINE} records that neither file has."
        )
    online = list(
        online_sets(candidates, Design.of(candidates, settings.references), settings.seed)
    )
    if not wanted:
        online = online[:1]  # only to choose the headline on
    elif (
        goes_offline
        and not any(each.online for each in wanted)
        and not set(SEARCHES) & set(attacks)
    ):
        online = []
    count = (settings.references or DEFAULT_OFFLINE_REFERENCES) * goes_offline
    offline = list(offline_sets(candidates, count, settings.seed))
    if trainer is None:
        size, classes = len([*online, *offline][0]), len(probing.classes.values)
        options = stand_ins(Features(candidates.inputs), size, classes, settings.device)
        trainer = references.closest(options, [*online, *offline][0], target)
    asked = np.arange(probing.attacked)
    return (
        references.answers(trainer, online, asked, search=True),
        references.answers(trainer, offline, np.r_[asked, candidates.population], search=False),
        trainer,
        [len(rows) for rows in online or offline],
    )


def _features(inputs: Inputs, id_column: str | None) -> tuple[Floats, list[str]]:
    """Of as many records as fit, and the column that each feature comes from."""
    if isinstance(inputs, pd.DataFrame) and id_column:
        inputs = inputs[[name for name in inputs if plain_name(name) != plain_name(id_column)]]
    features = Features(inputs, side=16)
    width = features(take(inputs, slice(1))).size
    rows = features(take(inputs, slice(max(1_000, FEATURE_NUMBERS // width))))
    names = ["pixels"] * width if features.are_images else list(map(str, features.encoding.sources))
    return rows.reshape(len(rows), -1), names
