"""Measurements that scripts/benchmark and scripts/index-study run."""
