rule extract:
    """Query a model for labels, and train a surrogate at each budget."""
    input:
        earlier_receipts,
    output:
        "results/receipts/extract/{job}.json",
    log:
        "results/logs/extract/{job}.log",
    conda:
        ENVIRONMENT
    priority: 1
    resources:
        mem_mb=megabytes,
        runtime=minutes,
    shell:
        RUN
