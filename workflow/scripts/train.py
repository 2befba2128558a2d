"""Train a shard of models, and ask for their logits while torch is loaded."""

from miaudit.models.stage import train_models
from miaudit.pipeline.script import head_start, stage_job
from miaudit.signals.stage import score_models
from miaudit.specs import ModelSpec

with stage_job(ModelSpec) as (call, specs):
    train_models(call.store, specs, call.device)
    score_models(call.store, head_start(call), call.device)
