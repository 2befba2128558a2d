"""Choosing the device and the precision."""

import ctypes
import platform

import torch

from miaudit.config.recipe import Training
from miaudit.errors import AuditError
from miaudit.training.slots import least_busy_gpu


def choose_device(name: str) -> torch.device:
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
    if training.precision != "auto":
        return training.precision == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # Without these instructions bfloat16 is emulated, and slower than float32.
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def _keep_freed_memory() -> None:
    """By default glibc hands large blocks back at once, and each step faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        # Older versions refuse the last of these, and keep the one before.
        for setting in ((trim_threshold, 2**30), (mmap_threshold, 2**25), (mmap_threshold, 2**28)):
            ctypes.CDLL(None).mallopt(*setting)
