from benchmarks.targets import Target, report


def test_a_missed_target_fails_the_benchmark(capsys):
    assert report([Target("fast", 5, at_least=4), Target("small", 500, at_most=500)]) == 0
    assert report([Target("fast", 5, at_least=4), Target("small", 501, at_most=500)]) == 1
    assert report([Target("fast", 3, at_least=4)]) == 1
    assert capsys.readouterr().out.count("MISSED") == 2
