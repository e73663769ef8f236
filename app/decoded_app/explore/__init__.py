"""The linked views' aggregation and colouring, with no browser."""
