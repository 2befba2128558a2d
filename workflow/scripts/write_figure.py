"""Draw a figure as PNG and PDF."""

from miaudit.pipeline.script import report_job
from miaudit.report.figures import write_figure

with report_job() as (call, sheet):
    write_figure(call.store, sheet, *call.outputs)
