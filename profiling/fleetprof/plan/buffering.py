"""Which apps are made to write each line at once.

What an app has buffered is lost if we stop it, unseen by `ready.log`, and timed late. But a system
call for each line makes one that writes data, as `sort` or `sed` does, several times slower.
"""

import re

from fleetprof.collectors.commands import texts_of
from fleetprof.spec.model import App

# A pipe, a redirection of standard output, or a shell script, which may have either.
_MAY_FILTER = re.compile(r"(?<!\|)\|(?!\|)(?![^{}]*\}\})|(?<!2)>|\b(?:ba)?sh\b")
_PASSES_ON = re.compile(r"(?<!\|)\|(?!\|)|(?<![2>])>(?!&)")
# An inner shell's script is shell text, though it is in quotes.
_NOT_SHELL = re.compile(r"""(sh +-\w*c +(?:'[^']*'|"[^"]*"))|'[^']*'|"[^"]*"|\{\{.*?\}\}""")
_TEE = re.compile(r"\| *tee\b")


def may_filter(app: App) -> bool:
    words = [app.run] if isinstance(app.run, str) else app.run or []
    return any(map(_MAY_FILTER.search, words))


def writes_data(app: App) -> bool:
    """Whether its command, or a shipped script, sends output to a file or a filter.

    What goes through `tee` is a log, whose last lines matter more.
    """
    texts = texts_of(app)
    if not isinstance(app.run, str) and not re.match(r"\S*sh -\w*c ", texts[0]):
        del texts[0]  # no shell reads an argv
    shell = "\n".join(_NOT_SHELL.sub(r"\1", text) for text in texts)
    return bool(_PASSES_ON.search(shell)) and not _TEE.search(shell)
