import runpy

import numba
import pytest

from sim.support.jit import compiled


def test_compiles_where_no_cache_can_be_written(tmp_path, monkeypatch):
    (blocked := tmp_path / "__pycache__").touch()  # a file, so that not even root can make a folder here
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(blocked))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    (tmp_path / "loop.py").write_text("def twice(x):\n    return 2 * x\n")
    twice = runpy.run_path(str(tmp_path / "loop.py"))["twice"]
    with pytest.raises(RuntimeError, match="cannot cache"):
        numba.njit(cache=True)(twice)
    function = compiled(twice)
    assert (function(21), len(function.signatures)) == (42, 1)
