"""Finding neighbours: the protocol, the methods behind it, and `Index`."""
