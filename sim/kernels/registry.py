"""The kernels, by the name that their configurations carry."""

from typing import Any

from sim.errors import InputError
from sim.kernels.attention.kernel import AttentionKernel
from sim.kernels.config import Config
from sim.kernels.kernel import Kernel
from sim.kernels.matmul.kernel import MatmulKernel

KERNELS: dict[str, Kernel[Any]] = {"attention": AttentionKernel(), "matmul": MatmulKernel()}


def kernel_of(config: Config) -> Kernel[Any]:
    if not isinstance(config, Config):
        raise InputError(f"expected a configuration such as Attention(...), not a {type(config).__name__}")
    return KERNELS[config.kernel]
