"""What we know of the decoding kernel beyond its file."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from sim.checker.findings import OK, Finding
from sim.kernels.decode import decode  # noqa: F401  (its kernel binds itself to the constants)
from sim.kernels.decode.forms import DecodeForms
from sim.kernels.decode.stacks import Decode
from sim.lang.config import Changes
from sim.lang.declaring import declaration
from sim.offers.facts import Facts
from sim.offers.grid import Grid
from sim.offers.numerics import Numerics
from sim.offers.rules import Rules
from sim.offers.search import Search, combinations
from sim.program.instructions import padded

_TILING = ("cube_s0", "tile_s1", "qk_preload", "splits")


class DecodeRules(Rules[Decode]):
    cover_the_numbers = True

    def hazards(self) -> Iterator[Finding]:
        yield Finding("what-if", OK, "No public source builds this: the kernel is our own design.", unavoidable=True)

    def notes(self, verdict: str, fix: Changes | None) -> Iterator[str]:
        if fix and "head_size" in fix:
            yield f"Padding a head with zeros is exact only with the old scale, 1/sqrt({self.cfg.head_size})."
        if fix and "heads" in fix:
            yield "The fix adds query heads, whose output is to be dropped. Check KV_HEADS first."


class DecodeGrid(Grid):
    def run_key(self, config: Decode) -> Hashable:
        """A constant of 0 leaves the choice to the kernel, which often chooses another point of the grid."""
        lists = tuple(map(tuple, declaration(config, self.chip).lists))
        return lists, config.stack_rows, config.tile_keys, config.qk_preload


class DecodeSearch(Search[Decode]):
    def grid(self) -> DecodeGrid:
        return DecodeGrid(self.cfg, self.chip, self.space())

    def fix_rounds(self) -> Iterator[Iterable[Changes]]:
        """Heads can only be padded. The tiling goes back to the kernel's own choice, as little of it as will do."""
        config = self.cfg
        sizes = {"heads": padded(config.heads, config.kv_heads)}
        sizes |= {name: padded(getattr(config, name)) for name in ("head_size", "v_head_size")}
        grown: Changes = {name: size for name, size in sizes.items() if size != getattr(config, name)}
        defaults = {name: [getattr(Decode, name)] for name in _TILING if getattr(config, name) != getattr(Decode, name)}
        for count in range(not grown, len(defaults) + 1):
            yield [grown | changes for changes in combinations(defaults, count)]


class DecodeFacts(Facts[Decode]):
    title = "Attention for decoding"
    caveat = "Our own design. The published timings of decoding are of other people's kernels."

    def derived(self) -> dict[str, Any]:
        config = self.cfg
        found = {"MB of cache read": round(config.cache_bytes / 1e6, 1)}
        if self.kernel.declared.failures:
            return found
        lists = self.kernel.lists[: self.kernel.second_phase]
        return found | {
            "items": sum(map(len, lists)),
            "groups": len(lists),
            "most splits of a sequence": self.kernel.most_splits,
            "rows of a matmul": config.stack_rows,
            "keys of a tile": config.tile_keys,
        }


class DecodeNumerics(Numerics[Decode]):
    def yardstick(self) -> Changes | None:
        return {"dtype": "fp16"} if self.cfg.dtype != "fp16" else None


CONSTANTS, OFFERS = Decode, (DecodeRules, DecodeSearch, DecodeFacts, DecodeNumerics, DecodeForms)
