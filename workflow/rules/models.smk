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
        TRAIN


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
        SCORE


# The same two for scikit-learn estimators and boosters, so that a profile can keep them off the GPUs.
use rule train as fit with:
    output:
        "results/receipts/fit/{job}.json",
    log:
        "results/logs/fit/{job}.log",


use rule score as predict with:
    output:
        "results/receipts/predict/{job}.json",
    log:
        "results/logs/predict/{job}.log",
