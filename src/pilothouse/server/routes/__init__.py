"""One module, with one router, for each part of the API."""
