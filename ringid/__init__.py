"""Unique, time-ordered 64-bit IDs."""
