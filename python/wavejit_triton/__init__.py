"""Runs Triton kernels on wavejit, and shows PyTorch a GPU that holds their tensors.

`wavejit exec` turns this on in every Python that it starts; `enable` does so without it. Importing the
package changes nothing.

`driver` and `launcher` are Triton's side. PyTorch's starts at `pytorch`. Both reach the HIP library through
`library`.
"""

from __future__ import annotations

import importlib
import os
from collections.abc import Iterable

from .findings import KernelFault, KernelFinding

__all__ = ["KernelFault", "KernelFinding", "enable"]


def enable(
    *, check: bool = False, gpu: str = "gfx1201", timeout: float = 600, suppress: Iterable[str] = ()
) -> None:
    """Makes this process run Triton on wavejit. Call it before anything asks PyTorch for a GPU.

    The parameters are the flags of `wavejit exec`. Under that command, or a second time, this does nothing.
    """
    from . import library

    if not library.is_provided():
        rules = [suppress] if isinstance(suppress, str) else list(suppress)
        checking = ["--check", *(f"--suppress={rule}" for rule in rules)]
        library.load_from_command(["--gpu", gpu, "--timeout", str(timeout), *checking])
        os.environ.update(
            WAVEJIT_CHECK=str(int(check)),
            WAVEJIT_GPU=gpu,
            WAVEJIT_TIMEOUT=str(timeout),
            WAVEJIT_SUPPRESS="\n".join(rules),
        )

    # Under `exec` these imports install the adapters, which therefore must not be loading already.
    for package in ("torch", "triton"):
        importlib.import_module(package)

    from . import driver, pytorch

    pytorch.install()
    driver.install()
