rule attack:
    """Fit attacks on the attacker's models, and score the candidates."""
    input:
        earlier_receipts,
    output:
        "results/receipts/attack/{job}.json",
    log:
        "results/logs/attack/{job}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=megabytes,
        runtime=minutes,
    shell:
        RUN


rule evaluate:
    """Compare the scores with the target's membership."""
    input:
        earlier_receipts,
    output:
        "results/receipts/evaluate/{job}.json",
    log:
        "results/logs/evaluate/{job}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=megabytes,
        runtime=minutes,
    shell:
        RUN


rule judge:
    """Run the controls, and give each target its verdict."""
    input:
        earlier_receipts,
    output:
        "results/receipts/judge/{job}.json",
    log:
        "results/logs/judge/{job}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=megabytes,
        runtime=minutes,
    shell:
        RUN
