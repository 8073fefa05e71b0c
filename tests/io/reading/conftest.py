import pytest

import tercet


@pytest.fixture
def read(tmp_path):
    """Reads text or bytes as a file with no telling name."""

    def read_content(content, **options):
        path = tmp_path / "table"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return tercet.read_table(path, **options)

    return read_content


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("tercet.io.reading.blocks.BLOCK_BYTES", 2048)
