import pytest

from sim import load_kernel
from sim.kernels.loading import starting_text


@pytest.fixture
def edited(tmp_path):
    """The constants of a starting point, with some of its text replaced."""

    def load(start, *replacements):
        text = starting_text(start).decode()
        for old, new in zip(replacements[::2], replacements[1::2], strict=True):
            assert old in text
            text = text.replace(old, new, 1)
        (tmp_path / "mine.py").write_text(text, encoding="utf-8")
        return load_kernel(tmp_path / "mine.py")

    return load
