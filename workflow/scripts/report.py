"""Write the HTML page and the summary for the terminal."""

from miaudit.pipeline.script import report_job
from miaudit.report.page import write_report

with report_job() as (call, sheet):
    write_report(call.store, sheet, *call.outputs)
