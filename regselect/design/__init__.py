"""From a formula and a frame, or from arrays, to a matrix. Only this package imports patsy."""
