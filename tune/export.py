"""`czsl export`, for a checkout."""

import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parents[1])

from czsl.cli import main

main(["export", *sys.argv[1:]])
