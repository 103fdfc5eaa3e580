"""Lets the checkout import itself as ``visionscore``, under any directory name."""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

spec = spec_from_file_location(__name__, Path(__file__).with_name("__init__.py"))
assert spec
assert spec.loader
sys.modules[__name__] = package = module_from_spec(spec)
spec.loader.exec_module(package)
