"""Write a row for each study, seed and attack."""

from miaudit.pipeline.script import report_job
from miaudit.report.results import write_metrics

with report_job() as (call, spec):
    write_metrics(call.store, spec, *call.outputs)
