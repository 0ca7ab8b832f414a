import pickle

import pytest

from t2sfast.data.messages import InputError, Location, Message, Option, format_for_cli


@pytest.mark.parametrize(
    ("option", "keyword", "flag"),
    [
        (Option("max_gap"), "max_gap=", "--max-gap"),
        (Option("max_gap", 0), "max_gap=0", "--max-gap 0"),
        (Option("columns"), "columns=", "--column"),
        (Option("unique_id"), "unique_id=", "--id"),
        (Option("time", "none"), "time='none'", "--time none"),
        (Option("id_column", "shop name"), "id_column='shop name'", "--id-column 'shop name'"),
        (Option("dayfirst", True), "dayfirst=True", "--dayfirst"),
        (Option("dayfirst", False), "dayfirst=False", "--no-dayfirst"),
        (Option("split", (100, 0, 0)), "split=(100, 0, 0)", "--split 100,0,0"),
    ],
)
def test_option_renders_as_keyword_and_as_flag(option, keyword, flag):
    assert (Message(option), format_for_cli(Message(option))) == (keyword, flag)


def test_pickled_error_keeps_fields_of_nested_message():
    location = Location("load.csv", 3, "y")
    error = pickle.loads(pickle.dumps(InputError("validation: ", Message(location, ": see ", Option("max_gap")))))
    assert isinstance(error, ValueError)
    assert (error.message.location, error.message.options) == (location, [Option("max_gap")])
    assert str(error) == "validation: load.csv, line 3, column y: see max_gap="
    assert format_for_cli(error) == "validation: load.csv, line 3, column y: see --max-gap"


def test_format_for_cli_returns_other_messages_unchanged():
    assert format_for_cli(ValueError("see max_gap=")) == format_for_cli("see max_gap=") == "see max_gap="


def test_format_for_cli_renders_message_in_any_exception_type():
    assert format_for_cli(RuntimeError(Message("increase ", Option("max_tokens")))) == "increase --max-tokens"
