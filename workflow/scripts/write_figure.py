"""Draw a figure as PNG and PDF."""

from miaudit.pipeline.script import report_job
from miaudit.report.figures import write_figure

with report_job() as (call, spec):
    write_figure(call.store, spec, *call.outputs)
