"""Starts the Tune driver, on the socket that it inherits from the executor."""

import sys

from czsl.lazy import quick_imports

# Tune would import each of these for a second or more, only to count which of its own callbacks are in use.
sys.modules.update(dict.fromkeys(["mlflow", "wandb", "aim"]))  # type: ignore[arg-type]
with quick_imports():
    from czsl.execution.ray.driver import main

main(int(sys.argv[1]))
