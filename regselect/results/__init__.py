"""Results, their summaries, their files, and the bridge to statsmodels."""
