"""The speedscope export, against speedscope's own schema and page."""

import json
import subprocess

import jsonschema
import pytest

from fleetprof.exports import export, select
from tests.bed import TOOLS
from tests.synthetic import synthetic_run

VERSION = "1.25.0"


@pytest.fixture(scope="module")
def speedscope(need):
    prefix = TOOLS / f"speedscope-{VERSION}"
    release = prefix / "node_modules/speedscope/dist/release"
    if not (release / "index.html").exists():
        install = [need("npm"), "install", "--ignore-scripts", "--prefix", prefix]
        if subprocess.run([*install, f"speedscope@{VERSION}"], check=False).returncode:
            pytest.skip("needs speedscope, which npm could not install")
    return release


def test_speedscope_shows_the_export(speedscope, browser, need, tmp_path):
    run = synthetic_run(2, seconds=1)
    path = tmp_path / "run.speedscope.json"
    export(select(run), "speedscope", path)
    document = json.loads(path.read_text())
    jsonschema.validate(document, json.loads((speedscope / "file-format-schema.json").read_text()))
    assert [one["name"] for one in document["profiles"]] == ["all", "node1 solver", "node2 solver"]

    # It draws with WebGL, which the other tests' browser does without.
    with browser.browser_type.launch(executable_path=need("chromium")) as with_webgl:
        page = with_webgl.new_page(offline=True)
        page.goto((speedscope / "index.html").as_uri())
        page.set_input_files("input[type=file]", path)
        page.wait_for_function("document.title.startsWith('synthetic')")
        page.get_by_text("Sandwich").click()
        row = page.locator("tr", has_text="main").inner_text()
    seconds = (
        sum(sum(unit.captures[0].reading.profiles[0].weight) for unit in run.executions if unit.app)
        / 1e9
    )
    assert f"{seconds:.2f}s (100%)" in row
