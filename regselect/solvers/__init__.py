"""Fitting, on arrays alone."""
