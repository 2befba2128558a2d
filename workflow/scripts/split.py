"""Draw a split's pools and the target's members."""

from miaudit.data.stage import split
from miaudit.pipeline.script import stage_job
from miaudit.specs import SplitSpec

with stage_job(SplitSpec) as (call, specs):
    split(call.store, specs[0])
