"""Runs in an environment of its own, which has the providers' SDKs."""

import importlib
import json
import sys

for line in sys.stdin:
    arguments = json.loads(line)
    module, function = arguments.pop("job").split(".")
    print(json.dumps(getattr(importlib.import_module(module), function)(**arguments)), flush=True)
