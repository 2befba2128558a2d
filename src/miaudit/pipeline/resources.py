"""The memory and time to ask a cluster for. Both are generous, and double on each retry."""

import math
from dataclasses import dataclass

from miaudit.config.queries import Crafted, HopSkipJump, Linearised, Query, Sensitivity, Walks
from miaudit.config.recipe import Recipe
from miaudit.data.catalog import SIZES
from miaudit.pipeline.plan import Plan
from miaudit.specs import AttackSpec, DataSpec, ModelSpec, ScoreSpec, Spec, SplitSpec, SurrogateSpec

LIGHT_MEGABYTES, TORCH_MEGABYTES, LEAST_MINUTES = 1_500, 4_000, 10
# To train on one record on a modest GPU, and to hold one model with its optimizer.
SECONDS = {"mlp": 2e-5, "cnn": 5e-5, "transformer": 1e-2, "custom": 1e-3}
MEGABYTES = {"mlp": 30, "cnn": 30, "transformer": 2_000}
OTHER_SECONDS, OTHER_MEGABYTES = 3e-4, 400
GRAM_MEGABYTES = 2_000
PRIVACY_FACTOR = 5
WHOLE_POOLS = ("tracer", "all_candidates")
SCORER_SECONDS = 0.05  # a record, for the slowest scorer on a CPU
FILE_BYTES_A_RECORD, FILE_GROWTH = 200, 8  # guesses for a user's file, which is not read yet


@dataclass(frozen=True)
class _Size:
    records: int
    bytes: int
    classes: int


def megabytes(plan: Plan, job: str, attempt: int) -> int:
    """A `job` that the plan lacks writes a table, a figure or the report."""
    need: float = LIGHT_MEGABYTES
    if job in plan.jobs:
        specs, stage = plan.jobs[job].specs, plan.jobs[job].stage
        copies = {"load": 8, "split": 0.1, "evaluate": 0}.get(stage, 4)
        need += copies * _size(plan, specs[0]).bytes / 1e6
        if stage in ("train", "extract", "score", "attack"):
            held = [_held_megabytes(plan, spec) for spec in specs]
            need += TORCH_MEGABYTES + (sum(held) if stage == "train" else max(held))
    return math.ceil(need / 500) * 500 * 2 ** (attempt - 1)


def minutes(plan: Plan, job: str, attempt: int) -> int:
    specs = [*plan.jobs[job].specs, *plan.head_start(plan.jobs[job])] if job in plan.jobs else []
    seconds = sum(_seconds(plan, spec) for spec in specs)
    return (LEAST_MINUTES + math.ceil(seconds / 60)) * 2 ** (attempt - 1)


def _size(plan: Plan, spec: Spec) -> _Size:
    """Of the data set that a result comes from."""
    while not isinstance(spec, DataSpec):
        spec = plan.graph.specs[plan.graph.sources[spec.key][0]]
    if spec.file is None:
        records, width, classes = SIZES[spec.name]
        return _Size(records, records * width, classes)
    size = sum(path.stat().st_size for path in spec.local_files)
    return _Size(1 + size // FILE_BYTES_A_RECORD, size * FILE_GROWTH, 10)


def _training_size(plan: Plan, spec: ModelSpec | ScoreSpec) -> int:
    split = plan.graph.specs[spec.split]
    assert isinstance(split, SplitSpec)
    own = split.settings.size or _size(plan, split).records // 6
    return max(own, split.settings.attacker_size or 0)


def _held_megabytes(plan: Plan, spec: Spec) -> float:
    size = _size(plan, spec)
    match spec:
        case SurrogateSpec():
            return OTHER_MEGABYTES + 2 * spec.budget * size.bytes / size.records / 1e6
        case ModelSpec():
            return MEGABYTES.get(spec.recipe.network.kind, OTHER_MEGABYTES)
        case ScoreSpec():
            gram = GRAM_MEGABYTES * (spec.query.kind == "stationarity")
            return OTHER_MEGABYTES * (1 + len(spec.crafted_on)) + gram
    tables = [plan.graph.specs[key] for key in plan.graph.sources[spec.key]]
    views = (
        2 * _training_size(plan, table) * getattr(table.query, "views", 10)
        for table in tables
        if isinstance(table, ScoreSpec)
    )
    # Rotation holds every model's logits. The other attacks keep a margin.
    assert isinstance(spec, AttackSpec)
    return sum(views) * (32 + 16 * size.classes * bool(spec.data)) / 1e6


def _seconds(plan: Plan, spec: Spec) -> float:
    match spec:
        case DataSpec():
            return _size(plan, spec).bytes / 5e5  # a slow download
        case SurrogateSpec():
            passes = spec.extraction.training.epochs * (1 + 1 / spec.extraction.growth)
            return spec.budget * passes * _record_seconds(spec.recipe)
        case ModelSpec():
            records = _training_size(plan, spec) * (3 if spec.role in WHOLE_POOLS else 1)
            return records * spec.recipe.epochs * _record_seconds(spec.recipe)
        case ScoreSpec():
            model = plan.graph.specs[spec.model]
            assert isinstance(model, ModelSpec)
            records = spec.limit or 2 * _training_size(plan, spec)
            shared = 1 + len(spec.crafted_on)  # crafted queries are made once for all models
            return records * _passes(spec.query) * _record_seconds(model.recipe) / shared
        case AttackSpec():
            learns = "scorer" in spec.settings
            return (
                len(plan.graph.sources[spec.key])
                + learns * SCORER_SECONDS * _size(plan, spec).records
            )
    return 1


def _record_seconds(recipe: Recipe) -> float:
    return SECONDS.get(recipe.network.kind, OTHER_SECONDS) * (
        PRIVACY_FACTOR if recipe.privacy else 1
    )


def _passes(query: Query) -> float:
    """What a query costs, in training steps on one record."""
    match query:
        case Crafted():
            return 2 * query.crafting.queries * query.crafting.steps
        case HopSkipJump():
            return 1_000 * query.iterations
        case Walks():
            return query.walks * query.bisections
        case Linearised():
            return query.rivals * query.steps
        case Sensitivity():
            return query.directions
    return getattr(query, "views", 100) * (20 if query.kind == "gradient_norm" else 1)
