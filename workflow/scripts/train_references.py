"""Train some of an audit's references, and make their score tables."""

from pathlib import Path

from miaudit.auditing.handover import receive_store, send_models
from miaudit.pipeline.script import stage_job
from miaudit.pipeline.training import train_and_score
from miaudit.specs import ModelSpec, ScoreSpec

with stage_job(ModelSpec, receive_store) as (call, specs):
    tables = [ScoreSpec.model_validate(each) for each in call.job_spec["head_start"]]
    # An earlier attempt may have stored a model's entry, which has no weights, but not its tables.
    for spec in (*specs, *tables):
        call.store.discard(spec.shelves[0], spec.key)
    wanted = call.job_spec["send_back"]
    train_and_score(call.store, specs, tables, call.device, keep=wanted)
    send_models(Path(call.job_spec["handover"]), call.store, wanted)
