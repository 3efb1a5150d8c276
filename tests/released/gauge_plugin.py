"""A collector written from docs/collectors.md of release 0.1.0. Never adapt it to later code."""

from fleetprof.collectors import Collector, CollectorOptions, Reading, Scalar, Series, Unavailable


class Options(CollectorOptions):
    level: float = 1
    program: str = "uname"


class AppGauge(Collector):
    """Its script leaves a last word only if it is ended by the signal that `stop` names."""

    options = Options
    stop = "TERM"
    template = """
        trap 'echo "$(date +%s.%N) {{ level * 3 }}" >>gauge.txt; exit' TERM
        echo "$FLEETPROF_PID" >pid.txt
        printf '%s\\n' {{ said }} {{ hostname }} >checked.txt
        echo "$(date +%s.%N) {{ level }}" >gauge.txt
        sleep 600 & wait
    """

    def check(self, use, host):
        program = host.tools.get("gauge") or host.which(use.options.program)
        if not program:
            raise Unavailable(f"{use.options.program} is missing. Install gauge-tools.")
        code, said = host.run(program, "-s")
        if code != 0:
            raise Unavailable(f"{program} exited {code}. Mend it.")
        hostname = host.facts.get("hostname", "")
        return {"level": use.options.level, "said": said.strip(), "hostname": hostname}

    def read(self, recorded):
        series = Series("depth", "m", "gauge")
        for line in (recorded.folder / "gauge.txt").read_text().splitlines():
            time, depth = line.split()
            series.times.append(float(time))
            series.values.append(float(depth))
        level = Scalar("level", recorded.settings["level"], "m")
        return recorded.from_wall(Reading(series=[series], scalars=[level]))


class HostGauge(Collector):
    """It has the default `check` and `stop`."""

    options = Options
    host_wide = True
    template = """
        trap 'echo {{ level }} >level.txt; exit' INT
        while sleep 0.05; do :; done
    """

    def read(self, recorded):
        written = float((recorded.folder / "level.txt").read_text())
        return Reading(scalars=[Scalar("tide", written + recorded.settings["level"], "m")])


class BrokenGauge(Collector):
    template = "exec sleep 600"

    def read(self, recorded):
        raise ValueError("the needle is bent")
