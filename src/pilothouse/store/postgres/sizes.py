"""How much of a table is live data. Its files don't shrink when rows are deleted."""

from sqlalchemy import Connection

#: A larger table is measured by a sample of about this many pages.
_SAMPLE_PAGES = 1000
#: Bytes of a row's header and pointer, and about those of one entry in an index.
_ROW, _ENTRY = 28, 48
_SHAPES = """
    SELECT
        relname,
        pg_relation_size(oid) / current_setting('block_size')::int,
        (SELECT count(*) FROM pg_index WHERE indrelid = t.oid),
        (
            SELECT string_agg('coalesce(pg_column_size(' || quote_ident(attname) || '), 0)', '+')
            FROM pg_attribute WHERE attrelid = t.oid AND attnum > 0 AND NOT attisdropped
        )
    FROM pg_class t WHERE oid = ANY(%s::text[]::regclass[])
"""


def live_bytes(db: Connection, tables: list[str]) -> int:
    sums = ["0"]
    for table, pages, indexes, columns in db.exec_driver_sql(_SHAPES, (tables,)):
        if pages:
            share = min(1, _SAMPLE_PAGES / pages)
            sums.append(
                f"(SELECT coalesce(sum({columns} + {_ROW + indexes * _ENTRY}), 0) / {share} "
                f"FROM {table} TABLESAMPLE SYSTEM ({100 * share}) REPEATABLE (0))"
            )
    return int(db.exec_driver_sql(f"SELECT {' + '.join(sums)}").scalar_one())
