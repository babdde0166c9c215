"""The hot loops over arrays: grouping, binning and hashing. They import only numpy and pyarrow.

`loops` is the module `compiled_loops` where that was built for this machine, and `numpy_loops`
elsewhere. The two have the same functions, and `KERNEL` says which is in use.
"""

from importlib import resources
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader
from importlib.util import module_from_spec, spec_from_loader
from types import ModuleType
from typing import TYPE_CHECKING

from logsieve.kernels import numpy_loops

# The name holds the Python version and the platform, so another machine's build is never found.
COMPILED_FILE = f"compiled_loops{EXTENSION_SUFFIXES[0]}"


def _compiled() -> ModuleType | None:
    """Load it by path. An executor has this package as a zip, where `import` would not find it."""
    try:
        with resources.as_file(resources.files(__name__) / COMPILED_FILE) as path:
            loader = ExtensionFileLoader(f"{__name__}.compiled_loops", str(path))
            spec = spec_from_loader(loader.name, loader)
            assert spec
            module = module_from_spec(spec)
            loader.exec_module(module)
    except (ImportError, OSError, KeyError):  # A zip raises KeyError before Python 3.11.
        return None
    return module


if TYPE_CHECKING:
    loops = numpy_loops
else:
    loops = _compiled() or numpy_loops

KERNEL = "numpy" if loops is numpy_loops else "compiled"
