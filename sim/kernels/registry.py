"""The one list of our kernels."""

from typing import Any

from sim.errors import InputError
from sim.kernels.attention.config import Attention
from sim.kernels.attention.kernel import AttentionKernel
from sim.kernels.config import Config
from sim.kernels.kernel import Kernel
from sim.kernels.matmul.config import Matmul
from sim.kernels.matmul.kernel import MatmulKernel

Attention.model, Matmul.model = AttentionKernel(), MatmulKernel()
CONFIGS: dict[str, type[Config]] = {kind.kernel: kind for kind in (Attention, Matmul)}  # by the name in saved files
KERNELS: dict[str, Kernel[Any]] = {name: kind.model for name, kind in CONFIGS.items()}


def kernel_of(config: Config) -> Kernel[Any]:
    if not isinstance(config, Config):
        raise InputError(f"expected a configuration such as Attention(...), not a {type(config).__name__}")
    kernel: Kernel[Any] = config.model
    return kernel
