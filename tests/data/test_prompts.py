import pandas as pd
import pytest

from t2sfast.data.cells import NO_SEPARATOR, Source
from t2sfast.data.messages import InputError, format_for_cli
from t2sfast.data.prompts import Prompts, read_prompts

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def prompt_reader(tmp_path):
    def write_and_read(text: str, name: str = "captions.csv", **options) -> Prompts:
        (tmp_path / name).write_bytes(text.encode())
        return read_prompts(Source(tmp_path / name, **options))

    return write_and_read


@pytest.mark.parametrize("name", ["captions.txt", "captions.csv", "captions"])
@pytest.mark.parametrize(
    "captions",
    [
        ["rises, then falls", "falls, then rises"],
        ["calm; a spike; calm", "flat; a dip; flat"],
        ["rises to 1,500", "falls to 2,250"],
        ["spikes at points 3, 7, 12"],
        ["spikes at 3,7,12", "dips at 10,20 and 30", "flat"],
        ["rises,then falls", "flat", 'a "V" shape'],
        ["None", "the length of the dip grows, slowly"],
    ],
)
def test_prose_is_read_as_one_caption_per_line(prompt_reader, name, captions):
    prompts = prompt_reader("\ufeff" + "\r\n\r\n".join(captions), name)
    assert (prompts.captions, prompts.lengths) == (captions, None)
    assert prompts.line_numbers == list(range(1, 2 * len(captions), 2))


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('caption,length\n"rises, then falls",24\nflat,48\n', "t.csv"),
        ('caption,length\n"rises, then falls",24\nflat,48\n', "t.txt"),
        ("Length;Caption\n24.0;rises, then falls\n\n48;flat\n", "t.csv"),
        ('My captions\n\ncaption, length\n"rises, then falls", 24\nflat, 48\n', "t.csv"),
        ('"rises, then falls",24\nflat,48\n', "t.csv"),
        ("rises, then falls\t24\nflat\t48\n", "t.tsv"),
        ('{"caption": "rises, then falls", "length": 24}\n{"caption": "flat", "length": 48}\n', "t.jsonl"),
    ],
)
def test_table_is_read_as_captions_and_lengths(prompt_reader, text, name):
    prompts = prompt_reader(text, name)
    assert (prompts.captions, prompts.lengths) == (["rises, then falls", "flat"], [24, 48])


def test_length_column_is_not_parsed_as_thousands_group(prompt_reader):
    assert prompt_reader("up to 80,120\ndown to 5,200\nflat,24\n").lengths == [120, 200, 24]


def test_single_column_accepts_quoted_and_unquoted_cells(prompt_reader):
    assert prompt_reader('Caption\n"a dip,\nthen calm"\nrises, then falls\n').captions == [
        "a dip,\nthen calm",
        "rises, then falls",
    ]


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet"])
def test_xlsx_and_parquet_preserve_ids(tmp_path, suffix):
    frame, path = pd.DataFrame({"id": ["007", "b"], "caption": ["a, b", "c"]}), tmp_path / f"t{suffix}"
    (frame.to_excel if suffix == ".xlsx" else frame.to_parquet)(path, index=False)
    prompts = read_prompts(Source(path))
    assert (prompts.ids, prompts.captions, prompts.warnings) == (["007", "b"], ["a, b", "c"], [])


def test_ambiguous_file_requires_sep(prompt_reader):
    text = "rises, 24\nflat, 48\n"
    with pytest.raises(InputError) as error:
        prompt_reader(text, "t.txt")
    assert "--sep none" in format_for_cli(error.value)
    assert prompt_reader(text, "t.txt", sep=NO_SEPARATOR).captions == text.splitlines()
    assert prompt_reader(text, "t.txt", sep=",").lengths == [24, 48]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n\n", "no captions"),
        ("caption\n", "no captions"),
        ("name,size\nrises,24\n", r"\(name, size\) is named caption"),
        ("caption,length\nflat,24\nrises, then falls,24\n", "line 3: more cells"),
        ("caption,length\nflat,24\nrises,long\n", "line 3, column length: 'long'"),
        ("id,caption\na,flat\na,rises\n", "line 3, column id: 'a' is a duplicate id"),
    ],
)
def test_invalid_files_raise_descriptive_errors(prompt_reader, text, message):
    with pytest.raises(ValueError, match=message):
        prompt_reader(text)
