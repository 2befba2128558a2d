"""Train a shard of models, and query them while they are in memory."""

from miaudit.pipeline.script import stage_job
from miaudit.pipeline.training import train_and_score
from miaudit.specs import ModelSpec, ScoreSpec

with stage_job(ModelSpec) as (call, specs):
    tables = [ScoreSpec.model_validate(each) for each in call.job_spec["head_start"]]
    train_and_score(call.store, specs, tables, call.device)
