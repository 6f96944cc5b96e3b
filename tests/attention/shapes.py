"""Small configurations that run in milliseconds."""

from sim import Attention, load_chip, record
from sim.answers.experiment import experiment
from sim.answers.sampling import Sampling
from sim.checker.findings import verdict_of
from sim.lang.declaring import declaration
from sim.offers.numerics import Numerics

A2, A5 = "910B2", "3510"


def small(tiles=4, f=1, **changes):
    """One block of `tiles` tiles, each of `f` sub-tiles of 16 keys."""
    rows = changes.get("cube_s0", 16 * f)
    base = {"s0": rows, "cube_s0": rows, "head_size": 16, "cube_s1": 16, "tile_s1": 16 * f, "s1": 16 * f * tiles}
    return Attention(**base | changes)


def pipeline(preload, slots=8, period=4):
    return {"qk_preload": preload, "cv_fifo_size": slots, "cons_sync_period": period}


def rules(result, severity="error"):
    return {finding.rule for finding in result.findings if finding.severity == severity}


def ordering_verdict(result):
    """As the recordings of the source have it, which know nothing of pipe hazards or of the library's scratch."""
    return verdict_of(f for f in result.findings if f.rule not in ("pipe-hazard", "ub-library-scratch"))


def generate(config, pattern, seed):
    trial = experiment(Numerics.of(config, load_chip(A2)), record(config), Sampling(pattern, seed))
    return {name: tensor.rows() for name, tensor in trial.inputs.items()}


def attention(config, inputs, block):
    """A block's output in fp64."""
    return declaration(config, load_chip(A2)).reference(
        slice(block * config.cube_s0, (block + 1) * config.cube_s0), inputs
    )
