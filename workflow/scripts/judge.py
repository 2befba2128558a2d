"""Run the controls, and give each target its verdict."""

from miaudit.evaluation.summary import judge_models
from miaudit.pipeline.script import stage_job
from miaudit.specs import VerdictSpec

with stage_job(VerdictSpec) as (call, specs):
    judge_models(call.store, specs)
