"""A planted hot function in five languages, under the defaults: is it found, and at what cost?"""

import re
import shutil
import subprocess
from pathlib import Path
from statistics import median

from benchmarks import profiles
from tests.project import PROGRAMS

# Its source, how its toolchain builds it, what is shipped, and how it is run.
_LANGUAGES = {
    "Python": ("planted.py", "true", "planted.py", "python3 planted.py"),
    "Java": ("Planted.java", "javac Planted.java", "Planted*.class", "java Planted"),
    "JavaScript": ("planted.js", "true", "planted.js", "node planted.js"),
    "Go": ("planted.go", "go build -o planted planted.go", "planted", "./planted"),
    "Rust": ("planted.rs", "rustc -O planted.rs", "planted", "./planted"),
}
_HOT = re.compile(r"planted_?hot", re.IGNORECASE)


def _cluster(language: str, folder: Path, size: int) -> str:
    source, build, files, command = _LANGUAGES[language]
    shutil.copy(PROGRAMS / source, folder)
    subprocess.run(build, shell=True, cwd=folder, check=True)
    return f"hosts: node1\napps:\n  it: {{files: '{files}', run: {command} {size}}}\n"


def planted(rounds: int) -> None:
    print("The planted function    hottest    its seconds over the truth")
    with profiles.host() as (run, bed, folder):
        for user in (None, bed.user()):
            for language in _LANGUAGES:
                cluster = _cluster(language, folder, 4) + f"ssh: {{user: {user}}}\n" * bool(user)
                firsts, ratios = 0, []
                for taken in (run(cluster) for _ in range(rounds)):
                    printed = (taken.folder / "hosts/node1/it/stdout").read_text()
                    hottest = taken.summary["hottest"]
                    firsts += bool(_HOT.search(hottest[0]["function"]))
                    seconds = sum(one["seconds"] for one in hottest if _HOT.search(one["function"]))
                    ratios.append(seconds / float(re.search(r"hot (\S+)", printed)[1]))
                title = f"{language}, {'no root' if user else 'root'}"
                spread = f"{median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})"
                print(f"  {title:<22}{firsts} of {rounds}     {spread}", flush=True)


def languages(rounds: int) -> None:
    with profiles.host() as (run, _, folder):
        for language in _LANGUAGES:
            taken = run(_cluster(language, folder, 2), "--overhead", f"--repeat={5 * rounds}")
            slowdown = profiles.slowdown_of(taken.summary["overhead"])
            print(f"Slowdown of {language}: {slowdown}", flush=True)


MEASURES = (planted, languages)
