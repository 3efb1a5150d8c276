from invoke import Exit, task

import fleetprof


@task
def levels(c, highest=3):
    """Print how long gzip takes at each level, and what is left of the text."""
    with fleetprof.start("cluster.yml", sweep={"level": range(1, highest + 1)}, repeat=2) as run:
        pass
    if run.summary["exit"]:
        raise Exit(f"see {run.folder}/report.html", run.summary["exit"])
    for variant in run.summary["variants"]:
        pack = variant["apps"]["pack"]
        print(f"{variant['name']}: {pack['seconds']:.2f} s, {pack['metrics']['size']:.0f} bytes")


ns = fleetprof.namespace()
ns.add_task(levels)
