"""The database: schema, migrations, the writer and queries."""
