"""`torch.cuda`'s streams and events. Work is done at once, so there is never any to wait for."""

from __future__ import annotations

import contextlib
import itertools
import threading
import time
from collections.abc import Iterator

from . import devices


class Stream:
    device = devices.GPU
    device_index = 0
    _numbers = itertools.count()

    def __init__(self, device: devices.Name = None, priority: int = 0, **kwargs: object) -> None:
        devices.require_gpu(device)
        self.priority = priority
        self.cuda_stream = self.stream_id = next(Stream._numbers)
        self._outer: list[Stream] = []

    def __repr__(self) -> str:
        return f"<torch.cuda.Stream device={self.device} cuda_stream={self.cuda_stream:#x}>"

    def __enter__(self) -> Stream:
        self._outer.append(current_stream())
        set_stream(self)
        return self

    def __exit__(self, *exception: object) -> None:
        set_stream(self._outer.pop())

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        pass

    def wait_event(self, event: Event) -> None:
        pass

    def wait_stream(self, stream: Stream) -> None:
        pass

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event


class Event:
    device = devices.GPU

    def __init__(self, *args: object, enable_timing: bool = False, **kwargs: object) -> None:
        # `torch.cuda.Event` takes this first, where `torch.Event` takes a device.
        self.enable_timing = enable_timing or args[:1] == (True,)
        self._seconds: float | None = None

    def record(self, stream: Stream | None = None) -> None:
        self._seconds = time.perf_counter()

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        pass

    def wait(self, stream: Stream | None = None) -> None:
        pass

    def elapsed_time(self, end_event: Event) -> float:
        """In milliseconds."""
        if not (self.enable_timing and end_event.enable_timing):
            raise ValueError("both events must be made with enable_timing=True")
        if self._seconds is None or end_event._seconds is None:
            raise ValueError("both events must be recorded first")
        return (end_event._seconds - self._seconds) * 1000


_DEFAULT = Stream()


class _Current(threading.local):
    stream = _DEFAULT


_current = _Current()


def default_stream(device: devices.Name = None) -> Stream:
    devices.require_gpu(device)
    return _DEFAULT


def current_stream(device: devices.Name = None) -> Stream:
    devices.require_gpu(device)
    return _current.stream


def set_stream(stream: Stream) -> None:
    _current.stream = stream


@contextlib.contextmanager
def stream(stream: Stream | None) -> Iterator[None]:
    with stream or current_stream():
        yield
