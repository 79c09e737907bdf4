"""Draw the README's picture: three views of variable selection on the diabetes data.

Usage: python examples/readme_picture.py [docs/images/readme.png]
"""

import sys

import matplotlib.pyplot as plt

import regselect as rs

model = rs.OLS.from_formula("y ~ .", rs.datasets.load_diabetes())
lasso = rs.LassoCV().fit(model)
best = rs.Bruteforce("bic").fit(model)

figure, axes = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
lasso.plot("path", ax=axes[0])
lasso.plot("cv", ax=axes[1])
best.plot("subsets", ax=axes[2])

if len(sys.argv) > 1:
    figure.savefig(sys.argv[1], dpi=110)
else:
    plt.show()
