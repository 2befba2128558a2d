"""`miaudit.audit()`: the stages in order."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from miaudit.attacks.registry import attack_class
from miaudit.auditing import from_model, from_scores
from miaudit.auditing.attacking import choose_headline, run_attacks
from miaudit.auditing.case import Case, file_hashes
from miaudit.auditing.metrics import metrics_of
from miaudit.auditing.outputs import Audit, private_folder, write_outputs
from miaudit.auditing.references import resumable_store
from miaudit.auditing.staging import needs_of
from miaudit.auditing.subjects.opening import open_target, users_function
from miaudit.auditing.subjects.users_recipe import users_trainer
from miaudit.auditing.summary import subgroups_of, summarise
from miaudit.auditing.threads import thread_limit
from miaudit.config.audit import AuditSettings
from miaudit.config.base import describe
from miaudit.errors import AuditError
from miaudit.evaluation.worst_case import references_to_pool
from miaudit.store.entries import Store

File = str | os.PathLike[str]


def audit(
    model: Any = None,
    members: Any = None,
    nonmembers: Any = None,
    *,
    label: str | None = None,
    out: File = "audit",
    population: Any = None,
    id: str | None = None,
    group: str | None = None,
    drop: Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    classes: Sequence[Any] | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    image_size: int | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    train: str | Callable[..., Any] | None = None,
    train_version: str | None = None,
    network: Any = None,
    outputs: str | None = None,
    trust_pickle: bool | None = None,
    endpoint: str | None = None,
    model_version: str | None = None,
    query_budget: int | None = None,
    rate: float | None = None,
    batch_size: int | None = None,
    timeout: float | None = None,
    scores: File | None = None,
    reference_scores: Sequence[File] | None = None,
    attacks: Sequence[str] | None = None,
    references: int | None = None,
    seed: int | None = None,
    base_rate: float | None = None,
    fail_above: float | None = None,
    cores: int | None = None,
    device: Literal["auto", "cpu", "cuda"] | None = None,
    fresh: bool | None = None,
    quiet: bool = False,
) -> Audit:
    """Attack a classifier, write a report into `out`, and return the result.

    `model` is a fitted estimator, a torch module, a function, or a model's file. `members` are the
    records that it trained on, and `nonmembers` are held-out records from the same source. Each is
    a path, a data frame with the column `label`, or a pair (inputs, labels).

    The other arguments are the options of `miaudit audit`; None stands for the default. Bad input
    raises AuditError.
    """
    given = {n: v for n, v in locals().items() if n in AuditSettings.model_fields and v is not None}
    try:
        settings = AuditSettings.model_validate(given)
    except ValidationError as error:
        raise AuditError(describe(error)) from None
    for name in settings.attacks:
        needs_of(name)
    if sum(each is not None for each in (model, endpoint, scores)) != 1:
        raise AuditError("Give one of --model, --endpoint and --scores.")
    sources = {"members": members, "nonmembers": nonmembers, "population": population}
    sources = {name: source for name, source in sources.items() if source is not None}
    if scores is not None and (sources or train):
        raise AuditError("--scores takes no records or training function: only tables.")
    if scores is None and reference_scores:
        raise AuditError("--reference-scores goes with --scores.")
    folder = Path(out)
    with _progress_lines(not quiet), resumable_store(folder / "private/unfinished") as resumable:
        if scores is None:
            stores = Store(folder / "private/store"), resumable
            case = _from_model(model, network, train, sources, settings, folder, stores)
        else:
            is_one = isinstance(reference_scores, str | os.PathLike)
            paths: Any = [reference_scores] if is_one else reference_scores or ()
            case = from_scores.gather(Path(scores), list(map(Path, paths)), settings)
        return _conclude(case, settings, folder)


def _from_model(
    model: Any,
    network: Any,
    train: Any,
    sources: dict[str, Any],
    settings: AuditSettings,
    out: Path,
    stores: tuple[Store, Store],
) -> Case:
    if not sources.keys() >= {"members", "nonmembers"}:
        raise AuditError("Give --members, the training records, and --nonmembers, held-out ones.")
    target = open_target(model, network, settings, stores[0])
    if train is None:
        trainer = target.trainer()
    else:
        members = sources["members"]
        as_tensors = isinstance(members, tuple | list) and hasattr(members[0], "detach")
        trainer = users_trainer(users_function(train, "--train"), target, as_tensors)
    private_folder(out)
    with thread_limit(settings.cores) if settings.cores else nullcontext():
        case = from_model.gather(target, trainer, sources, settings, stores)
    case.hashes.update(file_hashes({"model": model}))
    return case


def _conclude(case: Case, settings: AuditSettings, out: Path) -> Audit:
    private_folder(out)
    subgroups = subgroups_of(case)
    # By the declared share of non-members, so that no attack depends on the membership.
    smallest = min((len(each.rows) for each in subgroups), default=case.evidence.count)
    held_out = references_to_pool(smallest * (1 - case.evidence.share))
    # The simpler attacks vary so much with the seed that one could be found to pass a gate.
    attacks = [*case.attacks, *["rotation_online"] * (settings.fail_above is not None)]
    learns = any(attack_class(name).trains_a_network for name in attacks)
    # The products are small, and on a busy machine their threads would wait on each other.
    with thread_limit(1, "scipy.linalg", "sklearn.ensemble", *["torch"] * learns):
        outcomes = run_attacks(case.evidence, attacks, held_out, settings)
        metrics = metrics_of(case, outcomes, choose_headline(outcomes), settings.seed)
        summary = summarise(case, outcomes, metrics, subgroups, settings)
    return write_outputs(out, summary, metrics, case.truth, outcomes)


@contextmanager
def _progress_lines(shown: bool) -> Iterator[None]:
    logger, handler = logging.getLogger("miaudit"), logging.StreamHandler()
    before = logger.level, logger.propagate
    if shown:
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(before[0])
        logger.propagate = before[1]
