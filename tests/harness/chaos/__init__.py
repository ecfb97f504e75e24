"""Real nodes, clients and Redis under random faults. docs/chaos.md gives the method."""
