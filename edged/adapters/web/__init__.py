"""The console and the HTTP API, on Starlette and uvicorn. Imported only if `[view]` is set."""
