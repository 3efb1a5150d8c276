"""The manual's first pages, typed as they are written."""

import re
import shutil
import sys
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (CHECKOUT / page).read_text(), re.DOTALL)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings}


def test_getting_started(project, need):
    need("root", "perf", "memcached")
    page = "docs/getting-started.md"
    project.write(blocks(page, "python")[0], "loadgen.py")
    project.write(blocks(page, "yaml")[0])
    script = f"PATH={BIN}:$PATH\n" + "".join(blocks(page, "sh"))
    done = project.bed.run(["bash", "-ec", script], cwd=project.folder)
    assert done.returncode == 0, done.stderr
    assert re.search(r"load +node\[2-3\] +ok (?s:.*)load +throughput +\d", done.stdout)
    assert "Hottest functions" in done.stdout


def test_the_readmes_demo_names_the_slow_hosts(bed, tmp_path, need):
    need("perf", "cc")
    program, *arguments = blocks("README.md", "sh")[0].partition("#")[0].split()
    assert (CHECKOUT / program).exists()
    shutil.copytree(CHECKOUT / "hosts", tmp_path / "hosts")
    done = bed.run([BIN / "inv", "--search-root", CHECKOUT, *arguments], cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "node2 is slow: compute_flux" in done.stdout
    assert re.search(r"node3 .* append_row waits .* held by backup \(pid", done.stdout)


def test_every_link_leads_somewhere():
    for page in (*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {file}#{anchor}"
