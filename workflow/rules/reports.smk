# These outputs have fixed names, so a stamp file tells when what they show has changed.


def sheet_of(rule_name, *name):
    with plain_errors():
        if rule_name == "table":
            return PLAN.table_sheet(*name)
        if rule_name == "figure":
            return PLAN.figure_sheet(*name)
    return PLAN.sheet(with_views=rule_name == "report")


# All are written now: Snakemake lists a folder once, and would miss those written later.
WRITERS = {
    ("metrics",): "results",
    ("report",): "page",
    **{("table", name): "tables" for name in PLAN.tables},
    **{("figure", name): "figures" for name in PLAN.figures},
}
KEYS = {
    output: receipts.sheet_key(sheet_of(*output), f"miaudit.report.{module}")
    for output, module in WRITERS.items()
}
with plain_errors():
    STAMPS = {out: receipts.stamp("-".join(out), key, FOR_REAL) for out, key in KEYS.items()}


def sheet_order(rule_name):
    def order(wildcards):
        with plain_errors():
            return receipts.order_file(sheet_of(rule_name, *wildcards), write=FOR_REAL)

    return order


def sheet_key(rule_name):
    """A dry run leaves the stamps alone, and sees a change by this."""
    return lambda wildcards: KEYS[rule_name, *wildcards]


def sheet_inputs(rule_name):
    def inputs(wildcards):
        jobs = PLAN.jobs_behind(sheet_of(rule_name, *wildcards))
        return [STAMPS[rule_name, *wildcards], *(ancient(receipts.receipt(job)) for job in jobs)]

    return inputs


rule metrics:
    """Write a row for each study, seed and attack."""
    input:
        sheet_inputs("metrics"),
    output:
        "results/metrics.csv",
    log:
        "results/logs/metrics.log",
    params:
        order=sheet_order("metrics"),
        key=sheet_key("metrics"),
    resources:
        mem_mb=megabytes,
        runtime=minutes,
    shell:
        RUN


rule table:
    """Write a table as CSV, Markdown and LaTeX."""
    input:
        sheet_inputs("table"),
    output:
        multiext("results/tables/{name}", ".csv", ".md", ".tex"),
    log:
        "results/logs/table/{name}.log",
    params:
        order=sheet_order("table"),
        key=sheet_key("table"),
    resources:
        mem_mb=megabytes,
        runtime=minutes,
    shell:
        RUN


rule figure:
    """Draw a figure as PNG and PDF."""
    input:
        sheet_inputs("figure"),
    output:
        multiext("results/figures/{name}", ".png", ".pdf"),
    log:
        "results/logs/figure/{name}.log",
    params:
        order=sheet_order("figure"),
        key=sheet_key("figure"),
    resources:
        mem_mb=megabytes,
        runtime=minutes,
    shell:
        RUN


rule report:
    """Write the HTML page, and the summary for the terminal."""
    input:
        sheet_inputs("report"),
        expand("results/tables/{name}.csv", name=PLAN.tables),
        expand("results/figures/{name}.png", name=PLAN.figures),
    output:
        "results/report.html",
        "results/summary.txt",
    log:
        "results/logs/report.log",
    params:
        order=sheet_order("report"),
        key=sheet_key("report"),
    resources:
        mem_mb=megabytes,
        runtime=minutes,
    shell:
        RUN
