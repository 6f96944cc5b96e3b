"""What `tune` tries for a layer: a few dozen tilings that suit the shape, and the fork's own."""

from collections.abc import Iterator, Sequence

from sim.chips import Chip
from sim.kernels.layer.bounds import least_time_us
from sim.kernels.layer.fork import what_ifs
from sim.kernels.layer.heads import Layer
from sim.lang.config import Config, Value
from sim.offers.grid import Grid, Patch, Variation
from sim.offers.rules import Rules

_SHOWN = ("cube_s0", "cube_s1", "tile_s1", "qk_preload", "groups", "ragged", "pack_heads")
_HEIGHTS, _WIDTHS, _TILES = (128, 64, 32, 16), (256, 128, 64), (128, 256, 512, 1024)
_PRELOADS, _FORKS_PRELOADS, _LEADS = (4, 6), (2, 3, 4, 6), (3, 4, 6)


class LayerGrid(Grid):
    config: Layer
    ground, point = "the fork", "tiling"
    edit_mark, unedited_title = "no public source builds it", "The best that the fork builds as it is"

    def __init__(self, config: Layer, chip: Chip) -> None:
        super().__init__(config, chip, dict.fromkeys((*_SHOWN, "cv_fifo_size", "cons_sync_period"), ()))
        self.titles = {name: self.titles[name] for name in _SHOWN} | {"qk_preload": "preload"}

    def check(self) -> None:
        """Any shape has a grid."""

    def parts(self) -> Sequence[Patch]:
        """Each tiling with its preloads."""
        tilings = self._preloads().items()
        return [Patch(tiled, [{"qk_preload": each} for each in preloads]) for tiled, preloads in tilings]

    def gentlest(self, part: Patch) -> Layer:
        return part.base  # type: ignore[no-any-return]

    def split(self, part: Patch, with_bounds: bool) -> Sequence[Patch]:
        return [part._replace(bound_us=least_time_us(part.base, self.chip) if with_bounds else 0)]

    def is_scout(self, base: Layer, variation: Variation) -> bool:
        return variation["qk_preload"] == base.qk_preload

    def _preloads(self) -> dict[Layer, Sequence[int]]:
        ours = {tiled: _PRELOADS[: 1 + (tiled.most_tiles > _PRELOADS[0])] for tiled in self._packings()}
        return {**ours, self.default: _FORKS_PRELOADS}

    def _packings(self) -> Iterator[Layer]:
        """The tilings with the heads apart, and packed if that may gain."""
        plain: Layer = self.default
        for packed in (False, True) if plain.may_pack(_HEIGHTS[0]) else (False,):
            yield from self._tilings(plain.replace({"pack_heads": packed}))

    def _tilings(self, shape: Layer) -> Iterator[Layer]:
        """The two tallest items that fit, and lower ones if cores would stand idle."""
        heights = 0
        for m in _HEIGHTS:
            yield from (fitting := self._fitting(shape, m))
            heights += bool(fitting)
            if fitting and heights >= 2 and fitting[0].item_count >= self.chip.cube_cores:
                return

    def _fitting(self, shape: Layer, m: int) -> list[Layer]:
        """Each tile up to the first that holds all keys, with its widest matmul."""
        fitting = []
        for t in _TILES:
            widths = (self._tiled(shape, m, n, t) for n in _WIDTHS if n <= t)
            if found := next((each for each in widths if not Rules.of(each, self.chip).rejections()), None):
                fitting.append(found)
                if t >= max(s1 for _, s1 in shape.shapes):
                    break
        return fitting

    def _tiled(self, shape: Layer, m: int, n: int, t: int) -> Layer:
        tiled, cores = shape.replace({"cube_s0": m, "cube_s1": n, "tile_s1": t, "ragged": False}), self.chip.cube_cores
        tiled = tiled.replace({"ragged": not (tiled.is_ragged or tiled.is_whole)})
        is_fitting = tiled.group_count(self.chip) == min(cores, tiled.item_count)
        return tiled if is_fitting else tiled.replace({"groups": cores})

    def needs_edit(self, config: Layer) -> bool:
        return bool(what_ifs(config)) or self.chip.direct_paths

    def family(self, config: Layer) -> Layer:
        """A preload past an item's tiles, or groups past the items, change nothing."""
        preload = max(min(config.qk_preload, config.most_tiles), 2)
        return config.replace({"qk_preload": preload, "groups": config.group_count(self.chip)})

    def run_key(self, config: Layer) -> Layer:
        return self.family(config)

    def cell(self, config: Layer, name: str) -> str:
        return str(config.group_count(self.chip)) if name == "groups" else super().cell(config, name)

    def constants(self, config: Config) -> dict[str, Value]:
        """The tiling, and whatever else is not the fork's."""
        every = super().constants(config)
        return {name: value for name, value in every.items() if name in _SHOWN[:4] or value != getattr(Layer, name)}


class DirectGrid(LayerGrid):
    """On the direct paths a tile is one matmul, any shape will do, and the lead runs on from item to item."""

    ground = "the defaults"

    def __init__(self, config: Layer, chip: Chip) -> None:
        super().__init__(config, chip)
        self.titles = {name: title for name, title in self.titles.items() if name not in ("tile_s1", "ragged")}

    def _preloads(self) -> dict[Layer, Sequence[int]]:
        return dict.fromkeys(self._packings(), _LEADS)

    def _fitting(self, shape: Layer, m: int) -> list[Layer]:
        """With the two widest matmuls."""
        widths = (shape.replace({"cube_s0": m, "cube_s1": n}) for n in _WIDTHS)
        return [each for each in widths if not Rules.of(each, self.chip).rejections()][:2]

    def family(self, config: Layer) -> Layer:
        return config.replace({"groups": config.group_count(self.chip)})

    def constants(self, config: Config) -> dict[str, Value]:
        return {name: value for name, value in super().constants(config).items() if name in self.titles}
