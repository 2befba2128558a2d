"""Compare attacks' scores with the truth."""

from miaudit.evaluation.stage import evaluate
from miaudit.pipeline.script import stage_job
from miaudit.specs import EvaluationSpec

with stage_job(EvaluationSpec) as (call, specs):
    evaluate(call.store, specs)
