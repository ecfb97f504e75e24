"""The blocking classes, written once over the async classes."""
