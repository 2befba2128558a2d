# These rules copy this config's files to the fixed names that users ask for.


localrules:
    metrics,
    table,
    figure,
    report,


rule metrics:
    """A row for each study, seed and attack."""
    input:
        keyed_files("metrics"),
    output:
        "results/metrics.csv",
    shell:
        "cp {input:q} results"


rule table:
    """A table as CSV, Markdown and LaTeX."""
    input:
        keyed_files("table"),
    output:
        multiext("results/tables/{name}", ".csv", ".md", ".tex"),
    shell:
        "cp {input:q} results/tables"


rule figure:
    """A figure as PNG and PDF."""
    input:
        keyed_files("figure"),
    output:
        multiext("results/figures/{name}", ".png", ".pdf"),
    shell:
        "cp {input:q} results/figures"


rule report:
    """The HTML page and the summary, with every table and figure."""
    input:
        expand("results/tables/{name}.csv", name=PLAN.tables),
        expand("results/figures/{name}.png", name=PLAN.figures),
        keyed=keyed_files("report"),
    output:
        "results/report.html",
        "results/summary.txt",
    shell:
        "cp {input.keyed:q} results"
