"""`python -m pilothouse.server.openapi` prints the API's schema. It needs no store or port."""

import json

from pilothouse.server.app import openapi

if __name__ == "__main__":
    print(json.dumps(openapi(), indent=2))
