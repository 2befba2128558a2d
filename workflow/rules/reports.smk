# These rules write each file into a folder named by its key, the wildcard `job`. `--report` takes
# these files, because the copies with fixed names may be another config's.


rule write_metrics:
    """Write a row for each study, seed and attack."""
    input:
        shown_results("metrics"),
    output:
        report("results/keyed/metrics/{job}/metrics.csv", category="Overview"),
    log:
        "results/logs/metrics/metrics-{job}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=megabytes,
        runtime=minutes,
    shell:
        RUN


rule write_table:
    """Write a table as CSV, Markdown and LaTeX."""
    input:
        shown_results("table"),
    output:
        report("results/keyed/table/{job}/{name}.csv", category="Tables"),
        report("results/keyed/table/{job}/{name}.md", category="Tables"),
        "results/keyed/table/{job}/{name}.tex",
    log:
        "results/logs/table/{name}-{job}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=megabytes,
        runtime=minutes,
    shell:
        RUN


rule write_figure:
    """Draw a figure as PNG and PDF."""
    input:
        shown_results("figure"),
    output:
        report("results/keyed/figure/{job}/{name}.png", category="Figures"),
        "results/keyed/figure/{job}/{name}.pdf",
    log:
        "results/logs/figure/{name}-{job}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=megabytes,
        runtime=minutes,
    shell:
        RUN


rule write_report:
    """Write the HTML page, and the summary for the terminal."""
    input:
        shown_results("report"),
    output:
        report("results/keyed/report/{job}/report.html", category="Overview"),
        "results/keyed/report/{job}/summary.txt",
    log:
        "results/logs/report/report-{job}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=megabytes,
        runtime=minutes,
    shell:
        RUN
