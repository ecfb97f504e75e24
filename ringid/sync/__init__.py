"""The blocking face, written once over the async classes, and the process-wide default."""
