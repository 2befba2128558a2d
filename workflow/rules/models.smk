rule train:
    """Train a shard of models."""
    input:
        earlier_receipts,
    output:
        "results/receipts/train/{job}.json",
    log:
        "results/logs/train/{job}.log",
    conda:
        ENVIRONMENT
    priority: 1  # long jobs first, so that none is left to run alone at the end
    resources:
        mem_mb=megabytes,
        runtime=minutes,
    shell:
        RUN


rule score:
    """Query a shard of models into score tables."""
    input:
        earlier_receipts,
    output:
        "results/receipts/score/{job}.json",
    log:
        "results/logs/score/{job}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=megabytes,
        runtime=minutes,
    shell:
        RUN
