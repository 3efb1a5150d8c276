"""What `query` gives, without a process of its own."""

from fleetprof.store.query import Tables, plain_rows


def run_query(folders, sql):
    with Tables(folders) as tables:
        return plain_rows(tables.answer(sql).rows)


def caveats_in(folders, sql=""):
    with Tables(folders) as tables:
        return tables.caveats() + tables.blended(sql)
