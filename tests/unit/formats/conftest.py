import pytest


@pytest.fixture
def file(tmp_path):
    """Write text, with its newlines as they are, or bytes; return the path."""

    def write(content, name="input.txt", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write
