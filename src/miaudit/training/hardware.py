"""Choosing the device and the precision."""

import ctypes
import platform

import torch

from miaudit.config.recipe import Training
from miaudit.errors import AuditError
from miaudit.training.slots import least_busy_gpu

# From glibc's malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3


def choose_device(name: str) -> torch.device:
    """Return the device for `auto`, `cpu` or `cuda`, and set the process up to use it well."""
    if name == "cuda" and not torch.cuda.is_available():
        raise AuditError("The config asks for `device: cuda`, and torch finds no CUDA device.")
    if name == "cpu" or not torch.cuda.is_available():
        _keep_freed_memory()
        return torch.device("cpu")
    if torch.cuda.device_count() > 1:
        torch.cuda.set_device(least_busy_gpu(torch.cuda.device_count()))
    torch.backends.cudnn.benchmark = True
    # TF32 keeps 10 bits, too few for scores. Training gets its speed from bfloat16.
    torch.backends.cudnn.allow_tf32 = False
    return torch.device("cuda")


def trains_in_bfloat16(training: Training, device: torch.device) -> bool:
    """Return whether to train in bfloat16. `auto` does where the hardware supports it."""
    if training.precision != "auto":
        return training.precision == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # Without these instructions bfloat16 is emulated, and slower than float32.
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def _keep_freed_memory() -> None:
    """Stop glibc from returning large freed blocks, which each step would fault in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_TRIM_THRESHOLD, 2**30)
        mallopt(M_MMAP_THRESHOLD, 2**25)
        mallopt(M_MMAP_THRESHOLD, 2**28)  # older versions refuse this, and keep the value above
