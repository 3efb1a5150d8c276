"""A user's collector that loops around the real sar, which handles SIGINT and exits 0."""

from tests.workers import collector


def test_a_loop_around_sar_ends_with_the_app(project, need):
    summary = project.run(f"""
        hosts: node1
        collectors:
          cpu: {{run: "while :; do {need("sar")} 1 1; done"}}
        collect: cpu
        apps: {{a: {{run: sleep 1.5, collect: none}}}}
    """)
    assert collector(summary, "node1", None, "cpu")["status"] == "ok"
