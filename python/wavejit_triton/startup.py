"""The `sitecustomize` module that `wavejit exec` puts first on PYTHONPATH.

It runs in every Python that the program starts, so it imports next to nothing, and suits old versions too. It
waits for the program to import PyTorch or Triton, and adapts each as soon as it has loaded.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# The module whose `install` adapts each package.
ADAPTERS = {"torch": "wavejit_triton.pytorch", "triton": "wavejit_triton.driver"}


class AdaptingLoader:
    """Stands in for a package's own loader until the package is run."""

    def __init__(self, loader: Any) -> None:
        self.loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        __import__(ADAPTERS[module.__name__], fromlist=["install"]).install()


class AdaptingFinder:
    """Lets the other finders look for the packages, and replaces only the loader."""

    def find_spec(self, name: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in ADAPTERS:
            return None

        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec: Any = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                # A mere folder that is called `triton` has no origin.
                if spec.origin is not None:
                    spec.loader = AdaptingLoader(spec.loader)
                return spec
        return None


def run_hidden_sitecustomize() -> None:
    """Imports the `sitecustomize` that this one hides, if the user or the system has one."""
    own_folder = os.path.dirname(__file__)
    own_module = sys.modules.pop(__name__)
    position = sys.path.index(own_folder)
    del sys.path[position]
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.path.insert(position, own_folder)
        sys.modules.setdefault(__name__, own_module)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, AdaptingFinder())
    run_hidden_sitecustomize()
