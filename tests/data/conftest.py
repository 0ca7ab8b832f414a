import pytest

from t2sfast.data.cells import Source


@pytest.fixture
def csv_source(tmp_path):
    def write_csv(content, **options) -> Source:
        (tmp_path / "data.csv").write_text(content if isinstance(content, str) else content.to_csv(index=False))
        return Source(tmp_path / "data.csv", **options)

    return write_csv
