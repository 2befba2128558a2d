# snakemake --workflow-profile profiles/slurm ...
# miaudit audit --workflow-profile profiles/slurm ...
# Fill in your site's account and partitions. docs/cluster.md explains the rest.
executor: slurm
jobs: 100
# The rules' memory and time follow the study, and double on each retry.
retries: 2
latency-wait: 30
# The default scheduler takes longer to choose small jobs than they take to run.
scheduler: greedy

default-resources:
  cpus_per_task: 1
  # slurm_account: YOUR_ACCOUNT
  # slurm_partition: YOUR_CPU_PARTITION

# The jobs that run networks. Those of estimators, `fit` and `predict`, get the defaults above.
set-resources:
  train: &on_a_gpu
    gpu: 1
    # slurm_partition: YOUR_GPU_PARTITION
  extract: *on_a_gpu
  score: *on_a_gpu

# Jobs of a few seconds would wait longer in the queue than they run. A group runs `cores` at once.
cores: 2
groups:
  split: split
  evaluate: evaluate
  judge: evaluate
  write_metrics: report
  write_table: report
  write_figure: report
  write_report: report
group-components:
  split: 16
  evaluate: 16
  report: 16
