"""A chip is data: sizes, rates and switches, each with a unit and a source."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from sim.support.errors import InputError, suggestion

ESTIMATE = "estimate"
INHERITED = "inherited"
FITTED_TO_USER = "fitted to your measurements"


@dataclass(frozen=True)
class Figure:
    """What one field of a chip means, and the values that it may take."""

    kind: type
    unit: str
    doc: str
    minimum: float
    maximum: float

    def parse(self, name: str, value: object) -> Any:
        if self.kind is bool:
            if not isinstance(value, bool):
                raise InputError(f"{name} must be true or false, not {value!r}")
            return value
        if isinstance(value, bool) or not isinstance(value, int | float) or value != value:
            raise InputError(f"{name} must be a number, not {value!r}")
        if not self.minimum <= value <= self.maximum:
            raise InputError(f"{name} must be between {self.minimum:g} and {self.maximum:g}, not {value!r}")
        if self.kind is int and value != int(value):
            raise InputError(f"{name} must be a whole number, not {value!r}")
        return self.kind(value)


def _figure(kind: type, unit: str, doc: str, minimum: float = 0, maximum: float = 1e7) -> Any:
    return field(metadata={"figure": Figure(kind, unit, doc, minimum, maximum)})


def _added(figure: Any, default: object) -> Any:
    """A figure that older files lack. They take their arch's value, and this default if the arch is unknown."""
    return field(default=default, metadata=figure.metadata)


def _buffer(doc: str) -> Any:
    return _figure(int, "bytes", doc, 1024, 2**26)


def _rate(doc: str) -> Any:
    return _figure(float, "bytes/cycle", doc, 0.01)


def _cycles(doc: str) -> Any:
    return _figure(float, "cycles", doc)


def _switch(doc: str) -> Any:
    return _figure(bool, "", doc)


@dataclass(frozen=True, kw_only=True)
class Chip:
    """One device. `sources` says where each figure comes from."""

    name: str
    arch: int = _figure(int, "", "The compiler's __NPU_ARCH__.", 1000, 9999)
    split: bool = _switch("Each core group is one cube core and two vector cores, with their own programs.")
    direct_paths: bool = _switch("L0C to UB and UB to L1 exist, so attention runs as its A5 variant.")
    has_fma: bool = _switch("The vector cores have Fma.")
    shared_flag_service: bool = _switch("One server takes the whole chip's flags, not one for each group.")
    register_vectors: bool = _added(_switch("A vector line is one loop over registers, whatever it computes."), False)
    cube_cores: int = _figure(int, "", "Core groups.", 1, 1024)
    mhz: float = _figure(float, "MHz", "Core clock.", 1, 1e5)
    l1_bytes: int = _buffer("L1 of one cube core.")
    l0a_bytes: int = _buffer("L0A, the left operand.")
    l0b_bytes: int = _buffer("L0B, the right operand.")
    l0c_bytes: int = _buffer("L0C, the accumulators.")
    ub_bytes: int = _buffer("Unified buffer of one vector core.")
    l2_bytes: int = _figure(int, "bytes", "L2 cache of the chip.", 0, 2**40)
    starts_cold: bool = _added(_switch("L2 is empty at the launch, so each input's first load comes from HBM."), False)
    starts_warm: bool = _added(_switch("A kernel's cache is in L2 like any input, as when a launch repeats."), False)
    hbm_gb_s: float = _figure(float, "GB/s", "Device memory's peak, for bytes that miss L2.", 0.1)
    hbm_efficiency: float = _added(_figure(float, "", "The share of that peak which reads and writes get.", 0.01, 1), 1)
    miss_overhead_bytes: float = _added(
        _figure(float, "bytes", "What a missed read pays for each line of L2 that it fills, as bytes from HBM."), 0
    )
    pool_rate: float = _rate("Bandwidth that all global loads and stores share while they hit L2.")
    l1_load_rate: float = _rate("Global memory to L1, one core at best.")
    ub_load_rate: float = _rate("Global memory to UB, one core at best.")
    l0c_store_rate: float = _rate("L0C to global memory, in bytes of L0C.")
    ub_store_rate: float = _rate("UB to global memory, one core at best.")
    l0a_rate: float = _rate("L1 to L0A.")
    l0b_rate: float = _rate("L1 to L0B.")
    l0c_to_ub_rate: float = _rate("L0C into both UBs.")
    ub_to_l1_rate: float = _rate("UB to L1.")
    mmad_rate: float = _figure(float, "MAC/cycle", "The cube's fp16 peak.", 1)
    mmad_cycles: float = _cycles("Fixed cost of one mmad.")
    move_cycles: float = _cycles("Fixed cost of one move between on-chip buffers.")
    transfer_cycles: float = _cycles("Fixed cost of one global load or store.")
    burst_cycles: float = _cycles("Cost of each further row that a load gathers from a wider matrix.")
    vector_cycles: float = _cycles("Fixed cost of one vector instruction.")
    repeat_cycles: float = _figure(float, "cycles", "The cheapest vector repeat, 256 bytes.", 0.001)
    row_cycles: float = _added(_cycles("With register_vectors: each row's cost in a line that goes row by row."), 0.0)
    issue_cycles: float = _cycles("Scalar time to issue one instruction.")
    event_cycles: float = _added(_cycles("Time until an event reaches its wait. It keeps neither pipe busy."), 0.0)
    flag_service_cycles: float = _cycles("Time that one cross-core flag holds the flag server.")
    flag_delivery_cycles: float = _cycles("Further time until a cross-core flag arrives.")
    dispatch_cycles: float = _cycles("Time that the dispatcher takes to start one block.")
    launch_us: float = _figure(float, "µs", "Launch cost outside the kernel.")
    # No figure, and so in no file: only a what-if sets it, since a fused function states its own cycles.
    vector_speed: float = field(default=1.0, repr=False)
    sources: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise InputError("a chip's name must be some text")
        for name, figure in self.figures().items():
            object.__setattr__(self, name, figure.parse(name, getattr(self, name)))

    @classmethod
    @functools.cache
    def figures(cls) -> dict[str, Figure]:
        return {f.name: f.metadata["figure"] for f in dataclasses.fields(cls) if f.metadata}

    @classmethod
    def optional(cls) -> dict[str, Any]:
        """The figures that a full description may leave out, with their values if we don't know its arch."""
        return {
            f.name: f.default for f in dataclasses.fields(cls) if f.metadata and f.default is not dataclasses.MISSING
        }

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.figures()}

    def edited(self, changes: Mapping[str, Any], source: str = "edited", name: str | None = None) -> Self:
        """A copy with these figures changed, each credited to `source`."""
        for key in changes.keys() - self.figures().keys():
            raise InputError(f"a chip has no figure {key!r}.{suggestion(key, self.figures())}")
        sources = {**self.sources, **dict.fromkeys(changes, source)}
        return dataclasses.replace(self, **changes, sources=sources, name=name or self.name)

    def started(self, warm: bool, source: str) -> Self:
        """A copy whose L2 holds all the inputs that fit at the launch, caches too, or else nothing."""
        return self.edited({"starts_warm": warm, "starts_cold": not warm}, source)

    def marked(self, word: str) -> list[str]:
        """The figures whose source starts with ESTIMATE, INHERITED or FITTED_TO_USER."""
        return [name for name in self.figures() if self.sources.get(name, "").startswith(word)]

    @property
    def delivered_gb_s(self) -> float:
        """What HBM really moves, either way."""
        return self.hbm_gb_s * self.hbm_efficiency

    @property
    def fixpipe_arch(self) -> int:
        """A what-if split of an arch that has no Fixpipe borrows that of A2/A3."""
        return self.arch if self.arch == 3510 else 2201

    def capacity(self, space: str) -> int:
        """Bytes of L1, L0A, L0B, L0C or UB."""
        return int(getattr(self, f"{space.lower()}_bytes"))
