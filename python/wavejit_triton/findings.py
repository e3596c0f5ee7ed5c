"""What a kernel did wrong, as Python's exceptions and warnings."""

from __future__ import annotations

from typing import Any


class Reported(Exception):
    """Its text is the report. `fields` is its entry in the file of `--report`."""

    def __init__(self, text: str, fields: dict[str, Any] | None = None) -> None:
        super().__init__(text)
        self.fields = fields or {}

    @property
    def kind(self) -> str:
        """Such as `out_of_bounds`, `trap` or `data_race`."""
        return str(self.fields["kind"])


class KernelFault(Reported, RuntimeError):
    """A fault ended a launch. What its tensors hold is unspecified; later launches work as usual."""


class KernelFinding(Reported, RuntimeWarning):
    """A check found a race or a read of unwritten memory. The launch ran to its end."""
