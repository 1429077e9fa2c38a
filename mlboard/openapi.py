"""Prints the API's schema. `npm run types` makes the frontend's types from it."""

import json
from pathlib import Path

from mlboard.app import create_app
from mlboard.guard import Access
from mlboard.storages import Storages


def schema_text() -> str:
    return json.dumps(create_app(Path(), Access(), Storages()).openapi(), indent=1) + "\n"


if __name__ == "__main__":
    print(schema_text(), end="")
