"""What the public fork builds, and what lies beyond it."""

from sim.kernels.layer.heads import FORKS_GROUPS, Layer
from sim.lang.config import Changes

FORKS_CONSTANTS = ("batch", "heads", "kv_heads", "s0", "s1", "qk_preload", "causal_mask")


def what_ifs(config: Layer) -> Changes:
    """The constants that the fork does not have, where they make a difference."""
    idle = {
        "v_head_size": config.v_size == config.head_size,
        "mask_align": not (config.is_masked and config.diagonal),
        "groups": config.groups == FORKS_GROUPS,
    }
    changed = config.changes_from(Layer())
    return {name: value for name, value in changed.items() if name not in FORKS_CONSTANTS and not idle.get(name)}
