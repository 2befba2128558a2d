"""From a config to jobs. Nothing here imports torch, so planning is quick."""
