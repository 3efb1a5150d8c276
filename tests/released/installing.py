"""Installing the plug-in for one command, as pip would."""

import shutil
from pathlib import Path

ENTRY_POINTS = """\
[fleetprof.collectors]
app-gauge = gauge_plugin:AppGauge
host-gauge = gauge_plugin:HostGauge
broken-gauge = gauge_plugin:BrokenGauge
"""


def install_plugin(folder):
    """Returns the variables with which fleetprof finds it."""
    about = folder / "gauge_plugin-1.0.dist-info"
    about.mkdir(parents=True)
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: gauge-plugin\nVersion: 1.0\n")
    (about / "entry_points.txt").write_text(ENTRY_POINTS)
    shutil.copy(Path(__file__).with_name("gauge_plugin.py"), folder)
    return {"PYTHONPATH": str(folder)}
