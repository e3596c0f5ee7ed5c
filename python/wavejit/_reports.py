"""Errors, faults and findings. Their attributes are the fields of the command's JSON."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from . import _native


@dataclass(frozen=True)
class Origin:
    """An instruction's source line; or, in a library, the user's line that led there."""

    file: str
    line: int


@dataclass(frozen=True)
class Frame:
    """One function in the stack of a machine instruction, and the line that it had reached."""

    function: str | None
    file: str
    """The source file; or the code object, if the line is not known."""
    line: int
    """From 1; or 0 if it is not known."""
    instruction_offset: int
    approximate: bool
    """Whether the instruction has no line of its own, so that this is a neighbour's."""
    cut: bool
    """Whether the calls that led to this frame are missing, up to the next frame."""


@dataclass(frozen=True)
class Location:
    """A place in a file of kernels: a line and column of SFIR text, or an instruction of machine code."""

    file: str
    line: int | None
    column: int | None
    operation: str | None
    instruction_offset: int | None
    origin: Origin | None
    stack: tuple[Frame, ...] = ()
    """The function of a machine instruction, and then each of its callers out to the kernel."""


def _frame(fields: dict[str, Any]) -> Frame:
    return Frame(
        function=fields.get("function"),
        file=fields["file"],
        line=fields["line"],
        instruction_offset=fields["instruction_offset"],
        approximate=fields.get("approximate", False),
        cut=fields.get("cut", False),
    )


def _location(fields: dict[str, Any] | None) -> Location | None:
    if fields is None:
        return None
    origin = fields.get("origin")
    return Location(
        file=fields["file"],
        line=fields.get("line"),
        column=fields.get("column"),
        operation=fields.get("operation"),
        instruction_offset=fields.get("instruction_offset"),
        origin=origin and Origin(origin["file"], origin["line"]),
        stack=tuple(map(_frame, fields.get("stack", ()))),
    )


def _triple(values: list[int]) -> tuple[int, int, int]:
    x, y, z = values
    return x, y, z


class _Event:
    """What a fault and a finding have in common. A field that does not apply is None."""

    def _read(self, fields: dict[str, Any]) -> None:
        work_item = fields.get("work_item")

        self.kernel: str = fields["kernel"]
        """The kernel's name."""
        self.workgroup = _triple(fields["workgroup"])
        """The workgroup's position in the grid."""
        self.work_item = None if work_item is None else _triple(work_item)
        """The work-item's global id."""
        self.wave: int | None = fields.get("wave")
        """The wave's position in its workgroup."""
        self.lane: int | None = fields.get("lane")
        """The lane's position in its wave."""
        self.address: int | None = fields.get("address")
        """The device address of the access."""
        self.size: int | None = fields.get("size")
        """Its bytes."""
        self.buffer: str | None = fields.get("buffer")
        """The name of the argument or array that it aimed at."""
        self.argument: int | None = fields.get("argument")
        """The position of that argument."""
        self.offset: int | None = fields.get("offset")
        """Its distance in bytes from the start of that memory."""


class _Report:
    """Prints as the command prints it."""

    def __init__(self, fields: dict[str, Any], report: str) -> None:
        self._report = report
        self.fields = fields
        """The JSON object."""
        self.kind: str = fields["kind"]
        """Such as `out_of_bounds`, `data_race` or `usage`."""
        self.message: str = fields["message"]
        """The report in one line."""
        self.location = _location(fields.get("location"))
        """Where it happened."""

    def __str__(self) -> str:
        return self._report

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.message}>"


class Error(_Report, Exception):
    """A file or a launch was refused, or a kernel faulted."""

    def __str__(self) -> str:
        # A traceback starts with the name of the class in its place.
        return self._report.removeprefix("error: ")


class Fault(Error, _Event):
    """A kernel went wrong, or ran out of time. What its arrays then hold is unspecified."""

    def __init__(self, fields: dict[str, Any], report: str) -> None:
        super().__init__(fields, report)
        self._read(fields)


class Finding(_Report, _Event):
    """One thing that `Kernel.check` found, with all its repeats at the same places."""

    def __init__(self, fields: dict[str, Any], report: str) -> None:
        super().__init__(fields, report)
        self._read(fields)
        earlier, used = fields.get("earlier"), fields.get("used")

        self.count: int = fields.get("count", 1)
        """How often it occurred."""
        self.earlier: Finding | None = earlier and Finding(earlier, earlier["message"])
        """The other access of a race."""
        self.used: Finding | None = used and Finding(used, used["message"])
        """In machine code, where the value of the uninitialised or racing read does harm."""


@contextmanager
def translated_errors() -> Iterator[None]:
    """Turns the native module's one exception into `Error` or `Fault`."""
    try:
        yield
    except _native.Failure as failure:
        text, report = failure.args
        document = json.loads(text)
        if "fault" in document:
            raise Fault(document["fault"], report) from None
        raise Error(document["error"], report) from None
