rule load:
    """Read a data set into the store."""
    input:
        earlier_receipts,
    output:
        "results/receipts/load/{job}.json",
    log:
        "results/logs/load/{job}.log",
    conda:
        ENVIRONMENT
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
    conda:
        ENVIRONMENT
    priority: 2
    resources:
        mem_mb=megabytes,
        runtime=minutes,
    shell:
        RUN


rule data:
    """Only download and read the data, for a cluster whose nodes have no internet."""
    input:
        lambda wildcards: DRIVER.data_inputs(),
