import gzip
import json

import numpy as np
import pandas as pd
import pytest

from t2sfast.data.cells import Source
from t2sfast.data.io import chunked
from t2sfast.data.prompts import read_prompts

ROWS = range(130)
FRAME = pd.DataFrame({"caption": [f'a "dip",\né at {n}' for n in ROWS], "length": 24}).rename_axis("id")
CSV_TEXT = "\ufeffMy captions\r\n\r\n" + FRAME.to_csv(lineterminator="\r\n").replace("24\r\n11", "\r\n\r\n11")
FILES = {
    "prose.txt": "".join(f'rises, by 5" at {n}\r\r' for n in ROWS).encode(),
    "table.csv.gz": gzip.compress(CSV_TEXT.encode()),
    "single_column.csv": FRAME[["caption"]].to_csv(index=False).encode(),
    "indexed.parquet": FRAME.to_parquet(),
    "late_field.jsonl": "\n".join(
        json.dumps({"caption": "a"} | ({"length": n} if n == 125 else {})) for n in ROWS
    ).encode(),
}


@pytest.fixture
def prompt_reader(tmp_path, monkeypatch):
    monkeypatch.setattr(chunked, "CHUNK_CHARACTER_COUNT", 700)
    monkeypatch.setattr(chunked, "CHUNK_ROW_COUNT", 50)

    def write_and_read(name, data, is_chunked):
        monkeypatch.setattr(chunked, "LARGE_FILE_BYTES", 64 if is_chunked else 2**30)
        (tmp_path / name).write_bytes(data)
        return read_prompts(Source(tmp_path / name))

    return write_and_read


@pytest.mark.parametrize("name", FILES)
def test_chunked_read_matches_in_memory_read(prompt_reader, name):
    expected, actual = (prompt_reader(name, FILES[name], is_chunked) for is_chunked in (False, True))
    assert isinstance(actual.captions, chunked.DiskBackedList) and len(expected.captions) == len(ROWS)
    assert (list(actual.captions), list(actual.line_numbers), actual.ids) == (
        expected.captions,
        expected.line_numbers,
        expected.ids,
    )
    assert actual.captions[-1] == expected.captions[-1] and set(actual.warnings) >= set(expected.warnings)
    assert np.array_equal(actual.lengths or [], expected.lengths or [], equal_nan=True)


@pytest.mark.parametrize("last_line", [b"3,flat,24", b"x,flat,long", b"x,fl\xe9t,24", b'x,"flat,24', b"x,flat,24,24"])
def test_error_in_last_chunk_matches_in_memory_error(prompt_reader, last_line):
    messages = []
    for is_chunked in (False, True):
        with pytest.raises(ValueError, match="line 262") as error:
            prompt_reader("table.csv", FRAME.to_csv().encode() + last_line, is_chunked)
        messages.append(str(error.value))
    assert messages[0] == messages[1]
