"""Starts the Tune driver, on the socket that it inherits from the executor."""

import sys

# Tune imports these libraries only to count which of its own callbacks are in use. With MLflow installed, that import
# takes about a second of CPU time before a search's first trial. None in `sys.modules` makes an import fail at once.
sys.modules.update(dict.fromkeys(["mlflow", "wandb", "aim"]))  # type: ignore[arg-type]

from czsl.execution.ray.driver import main  # noqa: E402

main(int(sys.argv[1]))
