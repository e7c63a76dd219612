"""The processes of `js.external(fun, workers=...)`."""
