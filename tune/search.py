"""`czsl search`, for a checkout."""

import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parents[1])

from czsl.cli import main

main(["search", *sys.argv[1:]])
