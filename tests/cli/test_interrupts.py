"""Ctrl+C costs no finished row."""

from pathlib import Path

from sim.search import lengths, sweep


def test_an_interrupted_table_of_lengths_has_its_finished_rows(command, monkeypatch):
    def tune_length(config, *more, real=lengths.tune_length, **options):
        if config.s1 == 384:
            raise KeyboardInterrupt
        return real(config, *more, **options)

    monkeypatch.setattr(lengths, "tune_length", tune_length)
    monkeypatch.setattr("sim.kernels.layer.forms.LayerForms.rivals", lambda *_: iter(()))
    Path("lengths.csv").write_text("length\n128\n256\n384\n")
    status, out, err = command("tune --kernel layer --head-size 32 --cases lengths.csv")
    assert (status, err.splitlines()[-1]) == (130, "fa-explorer: interrupted")
    rows = [line.split()[:3] for line in out.splitlines() if line.split()[0].isdigit()]
    assert rows == [["1", "128", "128"], ["2", "256", "256"]]
    assert out.endswith("Only 2 of 3 rows were finished.\n")


def test_an_interrupted_sweep_has_its_finished_rows(command, monkeypatch):
    def as_finished(points, *_, **__):
        yield from ((place, sweep.row_of(points[place])) for place in (2, 0))
        raise KeyboardInterrupt

    monkeypatch.setattr("explorer.cli.commands.sweeps.as_finished", as_finished)
    status, out, _ = command("sweep --vary s1=512,768,1024")
    assert (status, [line.split()[0] for line in out.splitlines()[2:4]]) == (130, ["512", "1024"])
    assert out.endswith("Only 2 of 3 rows were finished.\n")
