"""The predicates of matmul_config_utils.h for one configuration, and what our own plan makes of it."""

from sim.kernels.matmul.config import BASIC_BLOCK, IB_SHARE, MDL, NORM
from sim.kernels.matmul.layout import Layout, pieces
from sim.lang.config import Value

_MODE_NAMES = {NORM: "NORMAL", MDL: "MULTI_DATA_LOAD", BASIC_BLOCK: "BASIC_BLOCK", IB_SHARE: "IBSHARE_NORM"}
_HEADER_L0_SIZE = 65536


def facts(layout: Layout) -> dict[str, Value]:
    """The header's single-core shape is the share that a core takes at a time, over its slice of K."""
    config = layout.config
    whole = {"M": layout.m, "N": layout.n, "K": layout.last_slice_k}
    single = {"M": min(layout.share[0], layout.m), "N": min(layout.share[1], layout.n), "K": layout.last_slice_k}
    base = {"M": config.base_m, "N": config.base_n, "K": config.base_k}
    iterations = {axis: pieces(single[axis], base[axis]) for axis in base}
    found: dict[str, Value] = {
        "GetMatmulMode": _MODE_NAMES[config.mode],
        "single-core shape": " × ".join(map(str, single.values())),
        "base block": " × ".join(map(str, base.values())),
        **{f"Get{axis}Iter": count for axis, count in iterations.items()},
        "IsBasic": set(iterations.values()) == {1},
        **{f"NoTail{axis}": single[axis] % base[axis] == whole[axis] % base[axis] == 0 for axis in base},
        "IsAFullLoad": config.tile_m >= single["M"] and layout.a.keeps_up_to >= single["K"],
        "IsBFullLoad": config.tile_n >= single["N"] and layout.b.keeps_up_to >= single["K"],
        # The header compares elements with bytes, so it can say yes to a block that L0 cannot hold twice.
        "GetL0PingPong": 2 * max(base["M"], base["N"]) * base["K"] <= _HEADER_L0_SIZE,
        "EnUnitFlag": config.uses_unit_flag,
        "IsEnableRelu": config.relu,
        "depthA1": layout.a.slots * layout.a.blocks_a_slot,
        "depthB1": layout.b.slots * layout.b.blocks_a_slot,
        "L1 ping-pong": min(layout.a.slots, layout.b.slots) > 1,
        "cores at work": min(layout.cores, layout.shares),
        "most tasks on a core": layout.most_tasks,
    }
    if layout.shared:
        found["shared operand"] = layout.shared
    if layout.reduces or layout.hands_over:
        found["rows in a vector pass"] = layout.pass_rows
    return found
