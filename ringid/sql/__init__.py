"""SQL databases, for leases, counters and serial numbers alike. Each database has one file."""
