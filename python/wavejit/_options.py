"""The keywords that every way of launching takes."""

from collections.abc import Iterable
from operator import index
from typing import SupportsIndex

Sizes = SupportsIndex | Iterable[SupportsIndex]

_GREATEST_SIZE = 2**32 - 1


def _sizes(name: str, sizes: Sizes | None) -> list[int] | None:
    if sizes is None:
        return None

    values = [index(size) for size in (sizes if isinstance(sizes, Iterable) else [sizes])]
    if not all(0 <= value <= _GREATEST_SIZE for value in values):
        raise ValueError(f"`{name}` is {sizes}; each size must be from 0 to {_GREATEST_SIZE}")
    return values


class Options:
    """See `Kernel.launch`. The native module reads these attributes."""

    def __init__(
        self,
        *,
        grid: Sizes | None = None,
        groups: Sizes | None = None,
        workgroup: Sizes | None = None,
        offset: Sizes | None = None,
        wave_size: int | None = None,
        group_bytes: int = 0,
        timeout: float | None = None,
        schedule_seed: int | None = None,
    ) -> None:
        self.grid = _sizes("grid", grid)
        self.groups = _sizes("groups", groups)
        self.workgroup = _sizes("workgroup", workgroup)
        self.offset = _sizes("offset", offset)
        self.wave_size = wave_size
        self.group_bytes = group_bytes
        self.timeout = timeout
        self.schedule_seed = schedule_seed
