"""Templates that were written from the docs of release 0.1.0 still work."""


def test_an_override_of_the_launch_script(project):
    project.write(
        """
        {## Not bash's ${#array[@]}. ##}
        sizes=(1 2 3)
        export SITE="${#sizes[@]} $FLEETPROF_APP"
        printf '%s\\n' {{ host.name }} {{ host.address }} {{ host.index }} {{ run.id }}
        printf '%s\\n' {{ groups.servers[0] }} {{ motto }} {{ flags | raw }}
        {{ gate }}
        {{ command }}
        """,
        "templates/launch/app.sh.j2",
    )
    summary = project.run(
        """
        hosts: node[1-2]
        groups: {servers: node1}
        vars: {motto: "it's $HOME", flags: -v -x}
        apps: {work: {hosts: node2, run: echo "$SITE"}}
        """,
        "--collect=system",
    )
    assert project.text("node2", "work/stdout").splitlines() == [
        *("node2", "node2", "1", summary["id"]),
        *("node1", "it's $HOME", "-v", "-x"),
        "3 work",
    ]


def test_an_override_that_lacks_the_gate_is_refused(project):
    project.write("{{ command }}\n", "templates/launch/app.sh.j2")
    assert "{{ gate }}" in project.run("hosts: node1\napps: {a: 'true'}", exit=1)["errors"][0]


def test_an_override_of_a_collectors_script(project, need):
    need("pmrep")
    project.write(
        """
        echo 'Time,"site.{{ host.name }}"'
        while echo "$(date +%s.%6N),{{ answer }}"; do sleep 0.1; done
        """,
        "templates/collectors/pcp.sh.j2",
    )
    cluster = "hosts: node1\nvars: {answer: 42}\ncollect: [pcp]"
    project.run(cluster, "--duration=1")
    rows = project.query("SELECT DISTINCT metric, value FROM series WHERE collector = 'pcp'")
    assert rows == [{"metric": "site.node1", "value": 42}]


def test_the_template_of_a_collector_in_the_cluster_file(project):
    project.write(
        """
        trap 'echo "{{ host.name }};{{ word }};$FLEETPROF_PID;$FLEETPROF_PIDS 7" >mine; exit' TERM
        sleep 600 & wait
        """,
        "mine.sh.j2",
    )
    project.run("""
        hosts: node1
        vars: {word: main}
        collectors:
          mine: {template: mine.sh.j2, output: folded, file: mine, scope: app, stop: TERM}
        apps: {work: {run: echo $$; sleep 1, collect: mine}}
    """)
    pid = project.text("node1", "work/stdout").strip()
    rows = project.query("SELECT stack, weight FROM stacks")
    assert rows == [{"stack": f"node1;main;{pid};{pid}", "weight": 7}]
