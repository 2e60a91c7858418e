"""The 16-bit types in which PyTorch is at its fastest."""

import torch


def cpu_has_bf16() -> bool:
    """Without these instructions, PyTorch emulates bf16 more slowly than it runs fp32."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def half_type(device: torch.device) -> torch.dtype:
    lacks_bf16 = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] < 8
    return torch.float16 if lacks_bf16 else torch.bfloat16
