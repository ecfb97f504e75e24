"""Runs one set of checks on other systems, processors and builds. `scripts/platforms --help` lists them."""
