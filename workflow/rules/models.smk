rule train:
    """Train a shard of models."""
    input:
        earlier_receipts,
    output:
        "results/receipts/train/{job}.json",
    log:
        "results/logs/train/{job}.log",
    params:
        order=job_order,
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
    params:
        order=job_order,
    shell:
        RUN
