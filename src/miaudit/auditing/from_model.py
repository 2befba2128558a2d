"""Gathering a case from a model and its records."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from miaudit.arrays import Floats
from miaudit.auditing.attacking import default_attacks
from miaudit.auditing.budget import share_out
from miaudit.auditing.candidates import Candidates
from miaudit.auditing.case import Case, file_hashes
from miaudit.auditing.classes import find_classes
from miaudit.auditing.evidence import Answers, Evidence
from miaudit.auditing.features import Features
from miaudit.auditing.inputs.joining import join
from miaudit.auditing.inputs.labels import Labels
from miaudit.auditing.inputs.sources import read_source
from miaudit.auditing.lineup import can_go_offline, line_up
from miaudit.auditing.probing import Probing
from miaudit.auditing.references import References, searched
from miaudit.auditing.replies import gives_labels, log_probabilities, raise_zeros
from miaudit.auditing.subjects.base import Inputs, Subject, Trainer, take
from miaudit.auditing.subjects.stand_ins import stand_ins
from miaudit.auditing.truth import Truth, part
from miaudit.config.audit import AuditSettings
from miaudit.data.columns import plain_name
from miaudit.data.dataset import check_size
from miaudit.signals.table import ScoreTable
from miaudit.store.entries import Store
from miaudit.store.keys import make_key

log = logging.getLogger(__name__)

FEATURE_NUMBERS = 2**26
BY_POSITION = (
    "The model numbers its classes. They were taken to be the labels in sorted order; "
    "--classes gives another."
)


def gather(
    target: Subject,
    trainer: Trainer | None,
    sources: Mapping[str, Any],
    settings: AuditSettings,
    stores: tuple[Store, Store],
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
    labels_only = gives_labels(target, replies)
    classes = find_classes(target, replies, labels_only, labels, settings.classes)
    has_population = "population" in sources
    offline_too = has_population and can_go_offline(candidates)
    attacks = settings.attacks or default_attacks(labels_only, False, offline_too)
    lineup = line_up(candidates, attacks, has_population, settings)
    probing = share_out(
        Probing(candidates, classes, attacked, labels_only, settings.seed),
        attacks,
        settings.query_budget,
    )
    asked = attacked * (1 + len(lineup.online)) + len(candidates.labels) * len(lineup.offline)
    check_size("The models' answers", 4 * asked * probing.views * len(classes.names))
    logits = probing.logits(target, rows, log_probabilities(target, replies, classes))
    answers, queries = {"logits": ScoreTable(rows, probing.labels[rows], None, logits)}, {}
    fingerprint = make_key(np.round(logits.clip(min=-80), 4).tobytes().hex())
    for name in probing.searches:
        answers[name], queries[name] = searched(target, probing, name, answers["logits"])
    online: list[Answers] = []
    offline: list[Answers] = []
    if lineup.sizes:
        references = References(*stores, probing, settings, fingerprint)
        if trainer is None:
            shape = len(lineup.first), len(classes.values)
            options = stand_ins(Features(candidates.inputs), *shape, settings.device)
            trainer = references.closest(options, lineup.first, logits)
        online = references.answers(trainer, lineup.online, rows, search=True)
        everyone = np.r_[rows, candidates.population]
        offline = references.answers(trainer, lineup.offline, everyone, search=False)
    raise_zeros([each["logits"].values for each in (answers, *online, *offline)])
    features, names = _features(take(candidates.inputs, slice(attacked)), settings.id)
    inputs = features if len(features) == attacked else None
    return Case(
        Evidence(answers, online, offline, candidates.share, labels_only, inputs, queries),
        truth,
        attacks,
        classes.names,
        target.name,
        candidates.target_size,
        lineup.sizes,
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


def _read(
    sources: Mapping[str, Any], target: Subject, settings: AuditSettings
) -> tuple[Candidates, Truth, Labels]:
    expects = target.expects
    records = join(
        {n: read_source(each, n, settings, expects) for n, each in sources.items()}, expects
    )
    labels = Labels.of(records, target.classes)
    return *part(records, labels, settings.id, settings.seed), labels


def _features(inputs: Inputs, id_column: str | None) -> tuple[Floats, list[str]]:
    """Of as many records as fit, and the column that each feature comes from."""
    if isinstance(inputs, pd.DataFrame) and id_column:
        inputs = inputs[[name for name in inputs if plain_name(name) != plain_name(id_column)]]
    features = Features(inputs, side=16)
    width = features(take(inputs, slice(1))).size
    rows = features(take(inputs, slice(max(1_000, FEATURE_NUMBERS // width))))
    names = ["pixels"] * width if features.are_images else list(map(str, features.encoding.sources))
    return rows.reshape(len(rows), -1), names
