"""What all offers share."""

from typing import Generic, Self, TypeVar

from sim.chips import Chip
from sim.lang.config import Config
from sim.lang.declaring import body_of, declaration

C = TypeVar("C", bound=Config)


class Offered:
    """A kernel lists subclasses of these in its `offers`."""

    @classmethod
    def kind_for(cls, config: Config | type[Config]) -> type[Self]:
        """The kernel's own, or else this default."""
        return next((each for each in body_of(config).offers if issubclass(each, cls)), cls)


class Offer(Offered, Generic[C]):
    """One that speaks of a configuration on a chip."""

    def __init__(self, config: C, chip: Chip) -> None:
        self.cfg, self.chip, self.kernel = config, chip, declaration(config, chip)

    @classmethod
    def of(cls, config: C, chip: Chip) -> Self:
        return cls.kind_for(config)(config, chip)
