"""The REST and websocket routes. `docs/board-api.md` describes them."""
