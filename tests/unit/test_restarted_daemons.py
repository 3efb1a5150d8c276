"""What was not sampled during a restart is no saving."""

import pytest

from fleetprof.analysis.compare import compare_runs, compare_variants
from fleetprof.analysis.cpu_time import hottest
from fleetprof.report.page.sources import sources_of
from tests.synthetic import restart_in, synthetic_harness, synthetic_run

WORK = {"query=q": {"scan": 0.2}}


def sampled(comparison):
    return [one for one in comparison.changes if one.name.startswith("sampled CPU time")]


@pytest.mark.parametrize("hit", [1, 4])
def test_in_rounds(hit):
    run = synthetic_run(1, rounds=4, noise=0, variants={"mode=warm": 1, "mode=cold": 1})
    restart_in(run, *run.windows[1::2][:hit])
    (result,) = compare_variants(run)
    notes = " ".join(result.notes)
    assert f"solver had {hit} restart" in notes
    assert [origin.mark for origin, _ in sources_of(run)].count("restarted") == hit
    if hit == 4:
        assert not result.functions and not sampled(result)
        assert "not compared: it restarted in every round of mode=cold" in notes
        return
    assert sum(one.seconds_delta for one in result.functions) == pytest.approx(0, abs=0.01)
    assert [(one.run_rounds, round(one.ratio, 2)) for one in sampled(result)] == [(3, 1)]
    assert "1 of 4 rounds of mode=cold" in notes
    cold = [one.seconds_per_round for one in hottest(run) if one.variant == "mode=cold"]
    assert sum(cold) == pytest.approx(2, rel=0.01)


@pytest.mark.parametrize("window", [None, "query"])
@pytest.mark.parametrize("hit", [1, 5])
def test_in_windows_and_so_in_the_whole_run(window, hit):
    run = synthetic_harness("new", WORK)
    restart_in(run, *run.windows[:hit])
    result = compare_runs(synthetic_harness("old", WORK), run, window)
    assert [one.ratio for one in sampled(result)] == [1] * (hit == 1 and bool(window))
    assert {one.quality for one in hottest(run)} <= {"partial"}
    if hit == 1:
        assert result.functions_of[1:3] == (5, 4)
    else:
        assert not result.functions
        assert "restarted in every iteration of window query,query=q in new" in str(result.notes)
