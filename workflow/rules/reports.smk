# These outputs have fixed names, so a stamp file tells when what they show has changed.


def sheet_of(rule_name, wildcards):
    with plain_errors():
        if rule_name == "table":
            return PLAN.table_sheet(wildcards.name)
        if rule_name == "figure":
            return PLAN.figure_sheet(wildcards.name)
    return PLAN.sheet() if rule_name == "report" else PLAN.sheet(with_views=False)


def sheet_order(rule_name):
    def order(wildcards):
        return receipts.order_file(sheet_of(rule_name, wildcards), write=not workflow.dryrun)

    return order


def sheet_inputs(rule_name, module):
    def inputs(wildcards):
        sheet = sheet_of(rule_name, wildcards)
        name = "-".join([rule_name, *wildcards])
        refresh = IN_CHARGE and not workflow.dryrun
        stamp = receipts.stamp(name, receipts.sheet_key(sheet, module), refresh)
        return [stamp, *(ancient(receipts.receipt(job)) for job in PLAN.jobs_behind(sheet))]

    return inputs


rule metrics:
    """Write a row for each study, seed and attack."""
    input:
        sheet_inputs("metrics", "miaudit.report.results"),
    output:
        "results/metrics.csv",
    log:
        "results/logs/metrics.log",
    params:
        order=sheet_order("metrics"),
    shell:
        RUN


rule table:
    """Write a table as CSV, Markdown and LaTeX."""
    input:
        sheet_inputs("table", "miaudit.report.tables"),
    output:
        multiext("results/tables/{name}", ".csv", ".md", ".tex"),
    log:
        "results/logs/table/{name}.log",
    params:
        order=sheet_order("table"),
    shell:
        RUN


rule figure:
    """Draw a figure as PNG and PDF."""
    input:
        sheet_inputs("figure", "miaudit.report.figures"),
    output:
        multiext("results/figures/{name}", ".png", ".pdf"),
    log:
        "results/logs/figure/{name}.log",
    params:
        order=sheet_order("figure"),
    shell:
        RUN


rule report:
    """Write the HTML page, and the summary for the terminal."""
    input:
        sheet_inputs("report", "miaudit.report.page"),
        expand("results/tables/{name}.csv", name=PLAN.tables),
        expand("results/figures/{name}.png", name=PLAN.figures),
    output:
        "results/report.html",
        "results/summary.txt",
    log:
        "results/logs/report.log",
    params:
        order=sheet_order("report"),
    shell:
        RUN
