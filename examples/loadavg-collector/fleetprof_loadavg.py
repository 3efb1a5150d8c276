"""After `pip install examples/loadavg-collector`: `collect: [loadavg: {interval: 0.5}]`."""

from fleetprof.collectors import Collector, CollectorOptions, Reading, Series, Unavailable


class Options(CollectorOptions):
    interval: float = 1


class LoadAverage(Collector):
    options = Options
    host_wide = True
    template = """
        while read -r load _ </proc/loadavg; do
          echo "$(date +%s.%N) $load" >>loadavg.txt
          sleep {{ interval }}
        done
    """

    def check(self, use, host):
        if host.run("/bin/cat", "/proc/loadavg")[0] != 0:
            raise Unavailable("/proc/loadavg cannot be read. Mount /proc.")
        return {"interval": use.options.interval}

    def read(self, recorded):
        series = Series("load", "tasks", "gauge")
        for line in (recorded.folder / "loadavg.txt").read_text().splitlines():
            time, load = line.split()
            series.times.append(float(time))
            series.values.append(float(load))
        return recorded.from_wall(Reading(series=[series]))
