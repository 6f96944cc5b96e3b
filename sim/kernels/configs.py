"""Each kernel's configuration class, by the name that saved files carry."""

from sim.kernels.attention.config import Attention
from sim.kernels.config import Config
from sim.kernels.matmul.config import Matmul

CONFIGS: dict[str, type[Config]] = {config.kernel: config for config in (Attention, Matmul)}
