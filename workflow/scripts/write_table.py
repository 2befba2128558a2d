"""Write a table as CSV, Markdown and LaTeX."""

from miaudit.pipeline.script import report_job
from miaudit.report.tables import write_table

with report_job() as (call, spec):
    write_table(call.store, spec, *call.outputs)
