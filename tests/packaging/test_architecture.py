"""Architecture rules that import-linter cannot check, because they concern attributes or the relocated kernels."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize(
    ("pattern", "allowed_prefixes"),
    [
        (r"load_(cpu|cuda)_module|\bload_extension\b|t2sfast\._(cpu|cuda)", ("t2sfast/ops/",)),
        (r"from t2sfast\.kernels|import t2sfast\.kernels", ("t2sfast/ops/", "kernels/")),
        (r"\btorch(\.\w+)*\._[a-zA-Z]|\._(modules|parameters|buffers|version)\b", ("t2sfast/ops/torch_compat.py",)),
    ],
    ids=["compiled modules", "Triton kernels", "private PyTorch names"],
)
def test_restricted_names_occur_only_in_allowed_files(pattern, allowed_prefixes):
    paths = [*ROOT.glob("t2sfast/**/*.py"), *ROOT.glob("kernels/*.py")]
    matches = [path.relative_to(ROOT).as_posix() for path in paths if re.search(pattern, path.read_text("utf-8"))]
    assert matches
    assert [match for match in matches if not match.startswith(allowed_prefixes)] == []
