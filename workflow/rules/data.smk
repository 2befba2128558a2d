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
    priority: 2
    resources:
        mem_mb=megabytes,
        runtime=minutes,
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
    priority: 2
    resources:
        mem_mb=megabytes,
        runtime=minutes,
    shell:
        RUN


rule data:
    """Only download and read the data, for a cluster whose nodes have no internet."""
    input:
        [ancient(receipts.receipt(job)) for job in PLAN.jobs.values() if job.stage == "load"],
