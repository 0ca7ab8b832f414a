"""The location of the reference data, which is not in the repository because of its size or licence."""

import os
from pathlib import Path

SHARED_DIRECTORY = Path(os.environ.get("T2SFAST_SHARED", Path(__file__).resolve().parents[2] / "shared"))
DATA_DIRECTORY = SHARED_DIRECTORY / "data"
