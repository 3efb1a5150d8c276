import os
from pathlib import Path

import pytest

from fleetprof.errors import UsageError
from fleetprof.spec.fields import Duration
from fleetprof.spec.load import load_cluster
from fleetprof.spec.model import CollectorOptions


class Meter(CollectorOptions):
    scope = "host"


class Sampler(CollectorOptions):
    scope = "app"

    interval: Duration = 1


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Save a file in an empty working directory and load it; with no content, load `name`."""
    monkeypatch.chdir(tmp_path)

    def load(content: str | bytes | None, name: str = "c.yml", **flags):
        if content is not None:
            Path(name).write_bytes(os.fsencode(content))
        return load_cluster(name, collectors={"meter": Meter, "sampler": Sampler}, **flags)

    return load


@pytest.fixture
def problems(load):
    def problems(*args, **flags) -> list[str]:
        with pytest.raises(UsageError) as caught:
            load(*args, **flags)
        return list(caught.value.problems)

    return problems
