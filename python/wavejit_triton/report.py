"""Puts a launch's findings in the terms of the Python kernel, records them, and raises or warns."""

from __future__ import annotations

import json
import linecache
import os
import re
import warnings
from dataclasses import dataclass
from typing import Any

import torch

from . import library, storages
from .findings import KernelFault, KernelFinding

# A buffer instruction's offset has 32 bits.
BUFFER_OFFSETS = 1 << 32


@dataclass(frozen=True)
class Argument:
    """One parameter of the machine code, which has no `constexpr` and no tuple."""

    name: str
    value: object


def deliver(
    findings: list[dict[str, Any]], arguments: list[Argument], seen: set[str], file: str | None
) -> None:
    """`seen` belongs to the kernel, which may be launched a million times: a test gets each finding once."""
    __tracebackhide__ = True
    fault = None
    others = []
    for finding in findings:
        if file is not None:
            _follow_moved_file(finding, file)
        fields = finding["fields"]
        if test := os.environ.get("PYTEST_CURRENT_TEST"):
            fields["test"] = test.rpartition(" ")[0]

        places = [side.get("location") for side in _sides(fields)]
        key = repr([fields["kind"], fields.get("test"), places])
        if key in seen and not finding["is_fault"]:
            continue
        seen.add(key)

        text = _explain(finding["text"], fields, arguments)
        library.get().c.wavejitRecord(json.dumps(fields).encode())
        if finding["is_fault"]:
            fault = KernelFault(text, fields)
        else:
            others.append(KernelFinding(text, fields))

    # A filter may turn a warning into an exception, so all are recorded first.
    for other in others:
        origin, line = _origin(other.fields) or ("<kernel>", 0)
        warnings.warn_explicit(other, KernelFinding, origin, line)
    if fault:
        raise fault


def _sides(fields: dict[str, Any]) -> list[dict[str, Any]]:
    return [fields, *(fields[side] for side in ("earlier", "used") if side in fields)]


def _follow_moved_file(finding: dict[str, Any], file: str) -> None:
    """Points a finding at `file`, where the kernel is now.

    Triton's cache knows a kernel by its text and its line, so the machine code may name the same file in
    another checkout.
    """
    fields = finding["fields"]
    for access in _sides(fields):
        location = access.get("location", {})
        for place in (location.get("origin"), *location.get("stack", ()), *location.get("other_stack", ())):
            if place and os.path.basename(place["file"]) == os.path.basename(file):
                old, new = f"({place['file']}:", f"({file}:"
                finding["text"] = finding["text"].replace(old, new)
                fields["message"] = fields["message"].replace(old, new)
                access["message"] = access["message"].replace(old, new)
                place["file"] = file


def _explain(text: str, fields: dict[str, Any], arguments: list[Argument]) -> str:
    """Adds what only Python knows to the fields, and gives the text with the same."""
    for access in _sides(fields):
        if "argument" in access:
            name = access["buffer"] = arguments[access["argument"]].name
            position = re.compile(rf"\bargument {access['argument']}\b")
            access["message"] = position.sub(f"`{name}`", access["message"])
            text = position.sub(f"`{name}`", text)

    lines = [text.removeprefix("error: "), *_source(fields, "In the kernel")]
    lines += _source(fields.get("earlier", {}), "The other side")
    lines += _source(fields.get("used", {}), "The value is used")
    return "\n".join(lines + _target(fields, arguments))


def _origin(access: dict[str, Any]) -> tuple[str, int] | None:
    origin = access.get("location", {}).get("origin")
    return (origin["file"], origin["line"]) if origin else None


def _source(access: dict[str, Any], heading: str) -> list[str]:
    if not (origin := _origin(access)):
        return []
    file, line = origin
    return [f"{heading}, at {file}:{line}:", f"    {linecache.getline(file, line).strip()}"]


def _target(fields: dict[str, Any], arguments: list[Argument]) -> list[str]:
    """Says which tensor a bad access aimed at."""
    if "argument" not in fields:
        start = fields.get("address", 0) - fields.get("offset", 0)
        exposure = storages.exposure_at(start)
        return [f"The buffer is the storage of {exposure}."] if exposure else []

    aimed_at = arguments[fields["argument"]].value
    if not isinstance(aimed_at, torch.Tensor):
        return []

    # An address does not say which of several views of one storage it came from.
    block = storages.block_of(aimed_at)
    lines = []
    for argument in arguments:
        if isinstance(argument.value, torch.Tensor) and storages.block_of(argument.value) is block:
            lines += _describe(argument.name, argument.value, fields)
    return lines


def _describe(name: str, tensor: torch.Tensor, fields: dict[str, Any]) -> list[str]:
    distance = fields["offset"] - tensor.storage_offset() * tensor.element_size()
    is_buffer_instruction = fields.get("location", {}).get("operation", "").startswith("buffer_")
    has_wrapped = is_buffer_instruction and distance >= BUFFER_OFFSETS // 2
    index = (distance - BUFFER_OFFSETS * has_wrapped) // tensor.element_size()

    lines = [
        f"That is `{name} {'-' if index < 0 else '+'} {abs(index)}`, where `{name}` is a "
        f"{tensor.dtype} tensor of shape {tuple(tensor.shape)} and strides {tensor.stride()}."
    ]
    if has_wrapped:
        lines.append(
            "Triton chose a buffer instruction, whose offset is unsigned; a GPU would drop the access."
        )
    return lines
