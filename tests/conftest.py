import os

# Set before torch loads: the test processes already fill the cores, as Snakemake's jobs do.
os.environ["OMP_NUM_THREADS"] = "1"

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
