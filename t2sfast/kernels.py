"""Makes the Triton kernels importable as t2sfast.kernels, because another package uses the top-level name `kernels`.

In an installation, their directory is next to this file. In a source checkout, it is in the repository root.
"""

from pathlib import Path

_installed_directory = Path(__file__).resolve().with_suffix("")
__path__ = [str(_installed_directory if _installed_directory.is_dir() else _installed_directory.parents[1] / "kernels")]
