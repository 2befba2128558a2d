"""Train a shard of models."""

from miaudit.models.stage import train_models
from miaudit.pipeline.script import stage_job
from miaudit.specs import ModelSpec

with stage_job(ModelSpec) as (call, specs):
    train_models(call.store, specs, call.device)
