"""Runs real nodes against a faulty store, network and clocks, all from one seed. See docs/simulator.md."""
