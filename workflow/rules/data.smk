rule load:
    """Read a data set into the store."""
    input:
        earlier_receipts,
    output:
        "results/receipts/load/{job}.json",
    log:
        "results/logs/load/{job}.log",
    params:
        order=job_order,
    shell:
        RUN


rule split:
    """Draw a split's pools and the target's members."""
    input:
        earlier_receipts,
    output:
        "results/receipts/split/{job}.json",
    log:
        "results/logs/split/{job}.log",
    params:
        order=job_order,
    shell:
        RUN
