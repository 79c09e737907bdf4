"""Covariances, and the tests and intervals that rest on them."""
