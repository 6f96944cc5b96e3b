"""Which numbers a replay runs on."""

from collections.abc import Mapping
from typing import NamedTuple

from sim import Chip, InputError, Verification, verify
from sim.answers.run import setup_of
from sim.formats.tensors import parse_tensors, takes_files
from sim.lang.config import Config
from sim.offers.numerics import Numerics
from sim.support.progress import Progress


def patterns_of(config: Config, chip: Chip | None) -> tuple[str, ...]:
    return Numerics.of(*setup_of(config, chip)).patterns()


class Inputs(NamedTuple):
    """A generated pattern and its seed, or the user's files by name."""

    pattern: str = "normal"
    seed: int = 0
    files: Mapping[str, bytes] | None = None
    all_blocks: bool = False

    def __str__(self) -> str:
        if self.files is None:
            return f"generated: pattern {self.pattern}, seed {self.seed}"
        return f"your files: {', '.join(self.files) or 'none yet'}"

    def suiting(self, config: Config, chip: Chip | None = None) -> "Inputs":
        """Without a pattern or files that were chosen for another kernel."""
        patterns = patterns_of(config, chip)
        pattern = self.pattern if self.pattern in patterns else patterns[0]
        suits = self.files is not None and takes_files(config, self.files, chip)
        return self._replace(pattern=pattern, files=self.files if suits else None)

    def check(self, config: Config, chip: Chip | None = None) -> None:
        """Raises InputError if the inputs don't suit the configuration."""
        if self.seed < 0:
            raise InputError(f"seed must be at least 0, not {self.seed}")
        if self.files is not None:
            parse_tensors(self.files, config, chip)
        elif self.pattern not in patterns_of(config, chip):
            raise InputError(f"{config.kernel} has no input pattern {self.pattern!r}")

    def replay(
        self,
        config: Config,
        chip: Chip,
        progress: Progress | None = None,
        block: int | None = None,
        item: int | None = None,
    ) -> Verification:
        inputs = self.pattern if self.files is None else parse_tensors(self.files, config, chip)
        return verify(
            config,
            chip,
            seed=self.seed,
            inputs=inputs,
            all_blocks=self.all_blocks,
            progress=progress,
            block=block,
            item=item,
        )
