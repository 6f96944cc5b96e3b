"""Times `simulate` in the first release, from the history of this checkout, so that both can take turns in one run."""

import contextlib
import io
import json
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

FIRST_RELEASE = "255fe94"
_WORKER = """
import json, sys, time
from sim import Attention, simulate
for line in sys.stdin:
    config, start = Attention(**json.loads(line)), time.perf_counter()
    simulate(config)
    print(time.perf_counter() - start, flush=True)
"""


@contextlib.contextmanager
def first_release() -> Iterator[Callable[[Mapping[str, object]], float]]:
    """Yields a function from attention's constants to the seconds that the release takes for them."""
    archive = subprocess.check_output(["git", "archive", FIRST_RELEASE, "sim"], cwd=Path(__file__).parents[1])
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
        pipe = subprocess.PIPE
        with subprocess.Popen(
            [sys.executable, "-c", _WORKER], cwd=folder, stdin=pipe, stdout=pipe, text=True
        ) as worker:

            def seconds(constants: Mapping[str, object]) -> float:
                assert worker.stdin
                assert worker.stdout
                print(json.dumps(constants), file=worker.stdin, flush=True)
                return float(worker.stdout.readline())

            yield seconds
