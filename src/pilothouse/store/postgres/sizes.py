"""How much of a table is live data. Its files don't shrink when rows are deleted."""

from sqlalchemy import Connection

#: A larger table is measured by a sample of about this many pages.
_SAMPLE_PAGES = 2000
#: Bytes of a row's header and pointer, and about those of one entry in an index.
_ROW, _ENTRY = 28, 48
_SHAPE = """
    SELECT
        pg_relation_size(oid) / current_setting('block_size')::int,
        (SELECT count(*) FROM pg_index WHERE indrelid = t.oid),
        (
            SELECT string_agg('coalesce(pg_column_size(' || quote_ident(attname) || '), 0)', '+')
            FROM pg_attribute WHERE attrelid = t.oid AND attnum > 0 AND NOT attisdropped
        )
    FROM pg_class t WHERE oid = %s::regclass
"""


def live_bytes(db: Connection, table: str) -> int:
    pages, indexes, columns = db.exec_driver_sql(_SHAPE, (table,)).one()
    if not pages:
        return 0
    share = min(1, _SAMPLE_PAGES / pages)
    total = db.exec_driver_sql(
        f"SELECT coalesce(sum({columns} + {_ROW + indexes * _ENTRY}), 0) "
        f"FROM {table} TABLESAMPLE SYSTEM ({100 * share}) REPEATABLE (0)"
    )
    return int(total.scalar_one() / share)
