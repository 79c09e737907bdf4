"""The linear algebra of fixed effects, on arrays: no dummy is ever formed."""
