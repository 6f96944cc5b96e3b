from explorer import palette
from explorer.palette import cause_colour, stage_colour
from sim import Attention, simulate
from sim.program.program import SETUP


def test_no_colour_has_two_meanings():
    trace = simulate(Attention()).trace
    stages = (*trace.program.stages, *"abcd")
    causes = {*trace.launch.causes, "barrier", "a kernel's own", *(f"data from {stage}" for stage in stages)}
    named = {
        value for name, value in vars(palette).items() if name.isupper() and name[0] != "_" and str(value)[0] == "#"
    }
    # A full FIFO is the wait for its credit, and a pipe has no work before its block starts or after its own end.
    causes -= {"FIFO credit", "dispatch", "block end"}
    colours = [
        *named,
        *palette.SERIES,
        *(stage_colour(stage, stages) for stage in (*stages, SETUP)),
        *(cause_colour(cause, stages) for cause in causes),
    ]
    assert len(set(colours)) == len(colours)
