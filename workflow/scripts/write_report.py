"""Write the HTML page and the summary for the terminal."""

from miaudit.pipeline.script import report_job
from miaudit.report.study_page import write_report

with report_job() as (call, spec):
    page, summary = call.outputs
    write_report(call.store, spec, page, summary, call.job_spec["figures"])
