"""Metrics of real runs: what the host notes of an app's output, and what becomes of it."""


def app(summary, name):
    return summary["hosts"]["node1"]["apps"][name]


def test_a_services_start_up_and_farewell_are_left_out(project):
    summary = project.run("""
        hosts: node1
        collect: none
        apps:
          db:
            run: |
              trap 'echo "rate 0"; exit' TERM
              echo "rate 1"; echo up
              until [ -e ../go ]; do sleep 0.01; done
              echo "rate 50"; echo "rate 70"; touch ../served
              sleep 600 & wait
            ready: {log: up}
            metrics: {rate: {pattern: 'rate (\\d+)', over_matches: mean}}
            collect: none
          load:
            run: touch ../go; until [ -e ../served ]; do sleep 0.01; done
            after: db
            collect: none
    """)
    assert project.text("node1", "db/stdout").split()[-1] == "0"
    assert app(summary, "db")["metrics"] == {"rate": 60}


def test_a_program_that_would_buffer_has_each_match_at_its_own_time(project):
    # It goes on only once a line has been stored, which a buffer would prevent.
    project.write(
        """
        import os, time
        path = "../../data/a/stdout"
        for rate in (900, 20, 910):
            size = os.path.getsize(path)
            print(rate, "ops/s")
            while os.path.getsize(path) == size:
                time.sleep(0.01)
            time.sleep(0.1)
        """,
        "load.py",
    )
    project.run("""
        hosts: node1
        collect: none
        apps:
          a:
            run: python3 load.py
            files: [load.py]
            metrics: {rate: '(\\d+) ops/s'}
            collect: none
            timeout: 60
    """)
    rows = project.query("select time, value from series where collector = 'metrics' order by time")
    assert [row["value"] for row in rows] == [900, 20, 910]
    assert rows[2]["time"] - rows[0]["time"] > 0.19


def test_a_pattern_does_not_make_python_write_its_lines_in_pieces(project):
    cluster = """
        hosts: node1
        apps:
          a:
            run: python3 -c "import sys; print('unbuffered', int(sys.stdout.write_through))"
            metrics: {unbuffered: 'unbuffered (\\d)'}
    """
    summary = project.run(cluster, "--collect=none")
    assert summary["hosts"]["node1"]["apps"]["a"]["metrics"] == {"unbuffered": 0}


def test_a_round_outside_its_bounds_fails_the_run_and_is_left_out_of_its_figures(project):
    cluster = """
        hosts: node1
        collect: none
        apps:
          a:
            run: |
              echo >>../rounds
              if [ $(wc -l <../rounds) = 2 ]; then echo 'p99 3us, 7 errors'
              else echo 'p99 1.5s'; fi
            metrics:
              p99: {pattern: 'p99 ([\\d.]+)', unit: ms}
              errors: {pattern: '(\\d+) errors', default: 0, max: 0}
            collect: none
    """
    summary = project.run(cluster, "--repeat=3", exit=3)
    assert app(summary, "a")["status"] == "failed"
    assert "errors is 7, above its max of 0" in app(summary, "a")["reason"]
    assert app(summary, "a")["metrics"]["p99"] == 1500


def test_a_clients_setup_loads_data_before_the_server_is_measured(project):
    summary = project.run("""
        hosts: node1
        collect: none
        apps:
          db:
            run: |
              mkfifo ../db.in; exec 3<>../db.in
              while read n <&3; do echo "rows $n"; touch ../$n; done
            ready: {command: test -p ../db.in}
            metrics: {rows: {pattern: 'rows (\\d+)', over_matches: sum}}
            collect: none
          load:
            setup: echo 5000 >../db.in; until [ -e ../5000 ]; do sleep 0.01; done
            run: echo 7 >../db.in; until [ -e ../7 ]; do sleep 0.01; done
            after: db
            collect: none
    """)
    assert app(summary, "db")["metrics"] == {"rows": 7}
