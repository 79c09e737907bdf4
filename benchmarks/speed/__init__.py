"""Times regselect beside its fastest peers. See docs/benchmarks.rst."""
