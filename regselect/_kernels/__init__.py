"""Compiled inner loops. They see plain arrays, and only this package imports numba."""
