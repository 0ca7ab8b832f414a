"""The sizes of a table's denoiser, and the names of its files. This module must not import PyTorch."""

from dataclasses import dataclass

CALENDAR_FEATURE_COUNT = 11
# A model directory that was fitted to a table has these three files. An ONNX export has the first two.
CONFIG_FILE, STATISTICS_FILE, WEIGHT_FILE = "table.json", "table-statistics.npz", "table.safetensors"
MODEL_FILES = CONFIG_FILE, STATISTICS_FILE, WEIGHT_FILE


@dataclass(frozen=True)
class TableDiTConfig:
    column_count: int
    window_length: int
    patch_size: int = 8
    width: int = 64
    heads: int = 2
    depth: int = 2

    @property
    def patch_count(self) -> int:
        return -(-self.window_length // self.patch_size)

    @property
    def token_count(self) -> int:
        return self.column_count * self.patch_count
