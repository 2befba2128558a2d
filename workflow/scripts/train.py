"""Train a shard of models, and ask for their logits while torch is loaded."""

from miaudit.models.stage import train_models
from miaudit.pipeline.script import stage_job
from miaudit.signals.stage import score_models
from miaudit.specs import ModelSpec, ScoreSpec

with stage_job(ModelSpec) as (call, specs):
    trains = not all(call.store.has("models", spec.key) for spec in specs)
    train_models(call.store, specs, call.device)
    if trains:
        tables = [ScoreSpec.model_validate(each) for each in call.job_spec["head_start"]]
        score_models(call.store, tables, call.device)
