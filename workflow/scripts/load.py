"""Read a data set into the store, downloading it if need be."""

from pathlib import Path

from miaudit.data.stage import load
from miaudit.pipeline.script import stage_job
from miaudit.specs import DataSpec

with stage_job(DataSpec) as (call, specs):
    load(call.store, specs[0], Path(call.job_spec["data_dir"]))
