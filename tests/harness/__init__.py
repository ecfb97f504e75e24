"""Real servers, virtual time and fault injection, shared by the tests, the scripts and the benchmarks."""
