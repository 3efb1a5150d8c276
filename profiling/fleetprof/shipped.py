"""Where the shipped templates and cluster files are."""

from pathlib import Path
from typing import Literal


def shipped(folder: Literal["templates", "hosts"]) -> Path:
    package = Path(__file__).resolve().parent
    in_wheel = package / "_shipped" / folder
    # An editable install does not see the folders that the wheel force-includes.
    return in_wheel if in_wheel.is_dir() else package.parents[1] / folder
