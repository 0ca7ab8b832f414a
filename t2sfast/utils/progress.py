"""Progress bars on standard error, which become occasional plain lines if it is redirected."""

import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tqdm import tqdm

LOG_INTERVAL_SECONDS = 30


class _LineWriter:
    """A stream that writes each of tqdm's redraws as one line of standard error, without carriage returns."""

    def write(self, text: str) -> None:
        if line := text.strip():
            print(line, file=sys.stderr, flush=True)


def create_progress_bar(**options: Any) -> "tqdm":
    """Return `tqdm(**options)`. If standard error is not a terminal, it writes a line every `LOG_INTERVAL_SECONDS`."""
    from tqdm import tqdm  # optional in an ONNX deployment

    if not (sys.stderr and sys.stderr.isatty()):
        # A nested bar would move the cursor with escape sequences unless `position` is 0.
        options.update(file=_LineWriter(), mininterval=LOG_INTERVAL_SECONDS, miniters=0, position=0, ascii=True)
    return tqdm(**options)
