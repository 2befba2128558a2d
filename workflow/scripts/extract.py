"""Query a model for labels, and train a surrogate at each budget."""

from miaudit.extraction.stage import extract
from miaudit.pipeline.script import stage_job
from miaudit.specs import SurrogateSpec

with stage_job(SurrogateSpec) as (call, specs):
    extract(call.store, specs, call.device)
