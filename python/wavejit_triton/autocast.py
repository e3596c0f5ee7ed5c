"""`torch.autocast("cuda")`, by way of the CPU's autocast, for one call on the GPU's tensors at a time."""

from __future__ import annotations

from typing import Any

import torch

# A GPU's autocast runs these in float32, and the CPU's does not.
IN_FLOAT32 = {
    *"__pow__ __rpow__ __rdiv__ __rtruediv__ acos asin cosh cosine_similarity cumprod cumsum dist".split(),
    *"erfinv exp expm1 group_norm layer_norm log log10 log1p log2 log_softmax logsumexp norm".split(),
    *"normalize pdist pow reciprocal renorm rsqrt sinh softmax softmin softplus sum tan".split(),
}


def call(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    __tracebackhide__ = True
    is_exempt = kwargs.get("out") is not None or kwargs.get("dtype") is not None
    if getattr(function, "__name__", "") in IN_FLOAT32 and not is_exempt:
        args = [_widened(value) for value in args]
        kwargs = {name: _widened(value) for name, value in kwargs.items()}

    was_enabled, dtype_before = torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")
    torch.set_autocast_enabled("cpu", True)
    torch.set_autocast_dtype("cpu", torch.get_autocast_dtype("cuda"))
    try:
        return function(*args, **kwargs)
    finally:
        torch.set_autocast_enabled("cpu", was_enabled)
        torch.set_autocast_dtype("cpu", dtype_before)


def _widened(value: object) -> object:
    if isinstance(value, torch.Tensor) and value.dtype in (torch.float16, torch.bfloat16):
        return value.float()
    return value
