import json


def zero_second_half(path):
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))


def remove_checksums(directory):
    """Make `directory` like one that was saved before checksums were stored."""
    config = json.loads((directory / "config.json").read_text())
    del config["sha256"]
    (directory / "config.json").write_text(json.dumps(config))
