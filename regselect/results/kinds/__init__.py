"""The results of particular kinds of model, and what only they compute."""
