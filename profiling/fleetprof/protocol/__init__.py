"""What controller and agent agree on: messages, and names of files. docs/protocol.md has more.

The modules in SHIPPED go to the hosts, and keep to Python 3.6 and the standard library. From the
rest, the agent may take only types.
"""

# Raise it when a message changes between releases: a supervisor can outlive an upgrade.
VERSION = 2
SHIPPED = ("__init__", "blanks", "transfer", "wire")
# A run elsewhere leaves a link here, so that it is found without its cluster file.
USUAL_WORKDIR = "/var/tmp"
PREFIX = "fleetprof-"
HOST_UNIT = "_host"  # the whole host, in the place of an app
PARTS = "_parts"  # holds the pieces of a recording that was cut by a restart, or at windows
SLICES = ".slices"  # ends the name of the folder that holds a profile while it is recorded
WAITS, CONTEXT = ".jsonl", ".context"  # end the names of the two files of a recording of waits
PROCESSES = ".processes"  # and this that of a whole host's table of processes
BRIEF = "[brief tasks]"  # stands for the threads that came and went between two looks
PROGRAMS = "programs"  # in a run's folder on a host: those that the controller has sent
TIMESTAMP = rb"(?m)^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z "  # before each line, with `timestamps`
# Ends the name of a file beside a stream's. Each line has a time, and the stream's size until then.
ARRIVALS = ".times"
# What the shell adds to stderr when a signal has killed the app. It would hide its last words.
SHELL_OBITUARY = (
    r"(?m)(^\S+Z )?("
    r"/[^:\n]{0,500}launch\.sh: line \d+: +\d+ [A-Z].*"  # bash's
    r"(\n(\S+Z )? +\d+ .*\| .*)*"  # with a line for each further part of a pipeline
    r"|^(Segmentation fault|Aborted|Killed|Bus error)( \(core dumped\))?$"  # dash's
    r")"
    # Our hint for a silent failure also comes when the app's words were still on their way.
    r"|(?<=\n)(\S+Z )?a command on line \d+ of launch\.sh failed\. If it may, .*"
)


def folder_name(run: str, host: str) -> str:
    return f"{PREFIX}{run}-{host}"
