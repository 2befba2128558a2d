"""Query a shard of models into score tables."""

from miaudit.pipeline.script import stage_job
from miaudit.signals.stage import score_models
from miaudit.specs import ScoreSpec

with stage_job(ScoreSpec) as (call, specs):
    score_models(call.store, specs, call.device)
