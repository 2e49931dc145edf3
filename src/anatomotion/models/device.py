"""Which processor runs the networks, and in what precision."""

import torch

from anatomotion.core.errors import InputError


def choose_device(name: str = "auto") -> torch.device:
    """`auto` is the GPU where torch can use one, else the CPU."""
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"Unknown device '{name}'. Choose auto, cpu or cuda.")
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("This torch cannot use a CUDA GPU. Install a CUDA build of torch, or choose the device cpu.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 convolutions where the hardware has them; emulated, they are slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)
