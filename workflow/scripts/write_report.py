"""Write the HTML page and the summary for the terminal."""

from miaudit.pipeline.script import report_job
from miaudit.report.page import write_report

with report_job() as (call, sheet):
    page, summary = call.outputs
    write_report(call.store, sheet, page, summary, call.job_spec["figures"])
