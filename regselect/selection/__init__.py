"""Selectors: small immutable values whose ``fit`` works on any model."""
