"""Sphinx settings. The manual builds without a network."""

import doctest

import regselect

project = "regselect"
author = "The regselect developers"
release = regselect.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.doctest",
    "sphinx.ext.napoleon",
]
exclude_patterns = ["_build"]
default_role = "py:obj"

html_theme = "furo"
html_title = f"regselect {release}"
html_show_copyright = False

autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]

doctest_default_flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
doctest_global_setup = """
import matplotlib
import numpy as np
import pandas as pd

import regselect as rs

matplotlib.use("Agg")
pd.set_option("display.width", 100, "display.max_columns", 20)
rs.options.progress = False
"""
