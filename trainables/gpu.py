"""How much of its GPU a stage uses, so that stages can share one."""

import gc

import torch

_OVERHEAD = 768 * 2**20
"""An allowance, in bytes, for a process's CUDA context and kernels, which torch's allocator does not count."""
_EXHAUSTED = ("out of memory", "_STATUS_ALLOC_FAILED")


def used_share() -> float:
    """The most that this process has held since ``release``, as a share of its GPU's memory."""
    if not torch.cuda.is_initialized():
        return 0.0
    total = torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory
    return float((torch.cuda.max_memory_reserved() + _OVERHEAD) / total)


def release() -> None:
    """Hand back what the last stage held, since its neighbours need it and the next stage is measured afresh."""
    if torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()


def is_exhausted(error: Exception) -> bool:
    """CUDA, cuBLAS and cuDNN allocate behind torch's back, and their failures are plain RuntimeErrors."""
    worded = isinstance(error, RuntimeError) and any(words in str(error) for words in _EXHAUSTED)
    return worded or isinstance(error, torch.OutOfMemoryError)


def gains_by_bfloat16(on_gpu: bool) -> bool:
    if on_gpu and torch.cuda.is_available():
        return torch.cuda.get_device_capability()[0] >= 8
    return bool(torch.cpu._is_avx512_bf16_supported())
