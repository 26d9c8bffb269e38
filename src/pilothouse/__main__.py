"""`python -m pilothouse` is the `pilothouse` command."""

from pilothouse.cli.main import main

main()
