"""Errors and warnings about input data, which hold their location and the options that they suggest as fields.

A message is a sequence of parts: literal text, a `Location`, and `Option`s. `str()` spells the options as Python
keywords, and `format_for_cli` spells them as command-line flags. Literal text is never parsed or rewritten.

    raise InputError(source.locate(line, column), ": the gap is too long; increase ", Option("max_gap"))
"""

import os
import shlex
import warnings
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

# The flags that are not the keyword with hyphens for underscores.
FLAG_NAMES = {"columns": "column", "key": "key-env", "text_columns": "text-column", "unique_id": "id"}


@dataclass(frozen=True)
class Location:
    file: str
    line: int | None = None
    column: str | None = None
    line_label: str = "line"  # "row" for a source that has no lines

    def __str__(self) -> str:
        line = "" if self.line is None else f", {self.line_label} {self.line}"
        return self.file + line + ("" if self.column is None else f", column {self.column}")


@dataclass(frozen=True)
class Option:
    name: str  # the Python keyword
    value: str | float | bool | tuple[object, ...] | None = None  # None names the option without a value

    def __str__(self) -> str:
        return f"{self.name}={'' if self.value is None else repr(self.value)}"

    def format_flag(self) -> str:
        flag = FLAG_NAMES.get(self.name, self.name.replace("_", "-"))
        if self.value is None or isinstance(self.value, bool):
            return f"--no-{flag}" if self.value is False else f"--{flag}"
        text = ",".join(map(str, self.value)) if isinstance(self.value, tuple) else str(self.value)
        return f"--{flag} {shlex.quote(text)}"


type MessagePart = str | Location | Option


class Message(str):
    """A string with Python's spelling of the options, which keeps its `parts`. A part may be another `Message`."""

    parts: tuple[MessagePart, ...]

    def __new__(cls, *parts: MessagePart) -> Self:
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = tuple(leaf for part in parts for leaf in (part.parts if isinstance(part, Message) else [part]))
        return message

    @property
    def location(self) -> Location | None:
        return next((part for part in self.parts if isinstance(part, Location)), None)

    @property
    def options(self) -> list[Option]:
        return [part for part in self.parts if isinstance(part, Option)]


class InputError(ValueError):
    """Input data or options that cannot be used. `message.location` and `message.options` hold the fields."""

    def __init__(self, *parts: MessagePart) -> None:
        self.message = Message(*parts)
        super().__init__(self.message)


def format_for_cli(error_or_warning: BaseException | str) -> str:
    """The text of any exception or warning, with its options spelled as command-line flags.

    An exception of any type has options if its only argument is a `Message`.
    """
    args = error_or_warning.args if isinstance(error_or_warning, BaseException) else (error_or_warning,)
    parts = args[0].parts if len(args) == 1 and isinstance(args[0], Message) else [str(error_or_warning)]
    return "".join(part.format_flag() if isinstance(part, Option) else str(part) for part in parts)


def format_names(names: Collection[str], max_count: int = 24) -> str:
    omitted = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(list(names)[:max_count]) + omitted


def emit_warnings(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, skip_file_prefixes=(f"{Path(__file__).parents[1]}{os.sep}",))
