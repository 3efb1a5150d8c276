"""A benchmark of a few queries on PostgreSQL. See docs/harness.md.

It finds the server as psql does, by $PGHOST, $PGUSER and so on. Its one table is temporary.
"""

import psycopg
import pytest

ORDERS = """
    CREATE TEMPORARY TABLE orders AS
    SELECT n AS id, n % 5000 AS customer, n * 37 % 1000 / 10.0 AS price, md5(n::text) AS note
    FROM generate_series(1, 100000) AS n;
    CREATE INDEX ON orders (id);
    ANALYZE orders;
"""
QUERIES = {
    "totals": "SELECT customer, sum(price) FROM orders GROUP BY 1 ORDER BY 2 DESC LIMIT 10",
    "search": "SELECT count(*) FROM orders WHERE note ~ '(ab|cd)[0-9]+ef'",
    "lookup": """
        SELECT sum((SELECT price FROM orders WHERE id = wanted))
        FROM generate_series(1, 100000, 2500) AS wanted
    """,
}


@pytest.fixture(scope="session")
def database():
    # Without prepared statements, so that the first iteration is planned as the last is.
    with psycopg.connect(autocommit=True, prepare_threshold=None) as connection:
        connection.execute(ORDERS)
        for sql in QUERIES.values():  # a warm-up, outside every window
            connection.execute(sql)
        yield connection


# In this order the queries take turns, so a busy moment does not hit only one of them.
@pytest.mark.parametrize("query", QUERIES)
@pytest.mark.parametrize("iteration", range(7))
def test_query(database, fleetprof_window, query, iteration):
    rows = database.execute(QUERIES[query]).fetchall()
    fleetprof_window.record("rows", len(rows))
    assert rows
