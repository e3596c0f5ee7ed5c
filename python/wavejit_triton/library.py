"""Calls wavejit's HIP library, which is loaded on first use. `hip/src/python` is the other side."""

from __future__ import annotations

import ctypes
import functools
import json
import os
import shutil
import subprocess
import sysconfig
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from dataclasses import dataclass
from typing import Any

FOLDER_VARIABLE = "WAVEJIT_HIP_FOLDER"
FILE_NAME = "libamdhip64.so"

# Each function's result, and then its parameters.
PROTOTYPES: dict[str, list[Any]] = {
    "hipGetErrorString": [c_char_p, c_int],
    "hipModuleGetFunction": [c_int, POINTER(c_uint64), c_uint64, c_char_p],
    "hipModuleLoadData": [c_int, POINTER(c_uint64), c_char_p],
    "hipModuleUnload": [c_int, c_uint64],
    "wavejitDescribeFunction": [c_char_p, c_uint64],
    "wavejitDescribeGpu": [c_char_p],
    "wavejitEndLoan": [None, c_uint64],
    "wavejitLend": [c_uint64, c_uint64, c_size_t, c_bool],
    "wavejitMarkChanged": [c_bool, c_uint64, c_uint64, c_uint64],
    "wavejitMarkWritten": [c_int, c_uint64, c_uint64],
    "wavejitRecord": [None, c_char_p],
}

# With these a launch lets other threads run, and stops on Ctrl-C.
INTERPRETER_FUNCTIONS = ["PyEval_SaveThread", "PyEval_RestoreThread", "PyErr_CheckSignals"]


@dataclass(frozen=True)
class Gpu:
    name: str
    product: str
    major: int
    minor: int
    wave_size: int
    multiprocessors: int
    multiprocessor_threads: int
    multiprocessor_registers: int
    shared_bytes: int
    memory_bytes: int
    memory_bus_bits: int
    l2_bytes: int
    clock_khz: int


@dataclass(frozen=True)
class LoadedKernel:
    module: int
    function: int
    vector_registers: int
    private_bytes: int
    max_threads: int


class Library:
    def __init__(self, folder: str) -> None:
        self.c = ctypes.CDLL(os.path.join(folder, FILE_NAME))
        for name, (result, *parameters) in PROTOTYPES.items():
            function = getattr(self.c, name)
            function.restype, function.argtypes = result, parameters

        # Such a prototype keeps the interpreter's lock, and raises the exception that a call leaves set.
        launch = ctypes.PYFUNCTYPE(c_char_p, c_void_p, c_char_p)(("wavejitLaunch", self.c))
        addresses = [ctypes.cast(getattr(ctypes.pythonapi, name), c_void_p) for name in INTERPRETER_FUNCTIONS]
        self.launch = functools.partial(launch, (c_void_p * len(addresses))(*addresses))

    def require_success(self, status: int, action: str) -> None:
        if status != 0:
            raise RuntimeError(f"wavejit cannot {action}: {self.c.hipGetErrorString(status).decode()}")

    def read_reply(self, reply: bytes, action: str) -> dict[str, Any]:
        fields: dict[str, Any] = json.loads(reply)
        self.require_success(fields.get("status", 0), action)
        if "error" in fields:
            raise RuntimeError(f"wavejit cannot {action}\n{fields['error']}")
        return fields

    @functools.cached_property
    def gpu(self) -> Gpu:
        return Gpu(**self.read_reply(self.c.wavejitDescribeGpu(), "describe the GPU"))

    def load_kernel(self, name: str, code_object: bytes) -> LoadedKernel:
        action = f"load kernel `{name}`"
        module, function = c_uint64(), c_uint64()
        self.require_success(self.c.hipModuleLoadData(byref(module), code_object), action)
        self.require_success(self.c.hipModuleGetFunction(byref(function), module, name.encode()), action)

        resources = self.read_reply(self.c.wavejitDescribeFunction(function), action)
        return LoadedKernel(module.value, function.value, **resources)


_loaded: Library | None = None


def get() -> Library:
    global _loaded
    if _loaded is None:
        _loaded = Library(_provided_folder)
    return _loaded


# Read at once, since a test may clear the environment.
_provided_folder = os.environ.get(FOLDER_VARIABLE, "")


def is_provided() -> bool:
    return bool(_loaded or _provided_folder)


def load_from_command(flags: list[str]) -> None:
    """Loads the library that the `wavejit` command carries. The command judges the flags, too."""
    global _loaded
    command = shutil.which("wavejit", path=sysconfig.get_path("scripts")) or shutil.which("wavejit")
    if command is None:
        raise RuntimeError("the `wavejit` command is neither beside this Python nor on the PATH")

    # The folder may last only as long as the command, so that waits until its input is closed.
    script = f'printf "%s\\n" "${FOLDER_VARIABLE}"; read -r _'
    arguments = [command, "exec", *flags, "--", "/bin/sh", "-c", script]
    pipe = subprocess.PIPE
    with subprocess.Popen(arguments, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        assert process.stdout and process.stderr
        folder = os.fsdecode(process.stdout.readline().removesuffix(b"\n"))
        if not folder:
            raise RuntimeError(f"{command} provides no HIP library:\n{os.fsdecode(process.stderr.read())}")
        _loaded = Library(folder)
