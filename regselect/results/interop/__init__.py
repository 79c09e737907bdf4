"""The way to statsmodels' own models and results."""
