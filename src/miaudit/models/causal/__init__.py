"""Causal language models from transformers and PEFT: loading, scoring and fine-tuning them."""
