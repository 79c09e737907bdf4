"""Four ways to choose among the ten predictors of the diabetes data, and how they compare."""

import regselect as rs

SELECTORS = {
    "best subset": rs.Bruteforce(criterion="bic"),
    "stepwise": rs.Stepwise(criterion="aic"),
    "post-lasso": rs.PostLassoCV(),
    "elastic net": rs.ElasticNetCV(),
}


def main() -> None:
    print("The first run compiles the solvers. Later runs load them from disk.\n", flush=True)
    model = rs.OLS.from_formula("y ~ .", rs.datasets.load_diabetes())
    fits = {"all columns": model.fit()}
    for name, selector in SELECTORS.items():
        fits[name] = selector.fit(model)
        print(fits[name].summary(), end="\n\n", flush=True)

    print("By information criteria (lowest wins)")
    print(rs.compare(fits)[["size", "llf", "aic", "bic", "weight"]].round(2), end="\n\n")

    print("Out of sample, with each selection repeated in every fold")
    print(rs.cross_validate(model, SELECTORS, cv=5).table[["score", "se", "size"]].round(1))


if __name__ == "__main__":
    main()
