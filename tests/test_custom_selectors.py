"""A selector written with public names alone works wherever the built-in ones do."""

import pytest

import regselect as rs

MODEL = rs.OLS.from_formula("y ~ .", rs.datasets.load_diabetes())
NAMES = ["bmi", "ltg"]


class ByName(rs.Selector):
    def select(self, model):
        return rs.Selection(model, NAMES[::-1], "By name", notes=["Chosen in advance."])


class ByAnother(rs.Selector):
    def select(self, model):
        return rs.Bruteforce("bic").select(model.restrict(["age", *NAMES]))


class ByFit(rs.Selector):
    def fit(self, model):
        return model.restrict(NAMES).fit()


class ByFitOfStepwise(rs.Stepwise):
    def fit(self, model):
        return super().fit(model.restrict(NAMES))


@pytest.mark.parametrize("selector", [ByName(), ByAnother(), ByFit(), ByFitOfStepwise()], ids=repr)
def test_it_works_everywhere(selector):
    assert selector.fit(MODEL).params.equals(MODEL.restrict(NAMES).fit().params)
    assert rs.StabilitySelection(selector, n_splits=5).fit(MODEL).selected == NAMES
    assert rs.split_inference(MODEL, selector, 5).selected == NAMES
    assert (rs.cross_validate(MODEL, selector, cv=3).frequencies.loc[NAMES] == 1).all(axis=None)


def test_a_selection_reaches_the_summary():
    text = str(ByName().fit(MODEL).summary())
    assert "OLS, By name" in text
    assert "Chosen in advance." in text
    assert ByFit().select(MODEL).selected == NAMES


def test_a_selector_without_a_selection_is_told_what_to_write():
    class Fitting(rs.Selector):
        def select(self, model):
            return model.fit()

    with pytest.raises(TypeError, match="needs a method select"):
        rs.cross_validate(MODEL, rs.Selector())
    with pytest.raises(TypeError, match=r"must return rs\.Selection"):
        Fitting().fit(MODEL)


@pytest.mark.parametrize(
    ("selector", "name", "title"),
    [(rs.Bruteforce(), "models", "Best models"), (rs.Stepwise(), "history", "Steps")],
)
def test_tables_can_be_added_to_those_of_a_search(selector, name, title):
    selection = selector.select(MODEL)
    selection.tables["Mine"] = getattr(selection, name)[["llf"]]
    results = MODEL.results_of(selection)
    assert list(selection.tables) == [title, "Mine"]
    assert "Mine" in str(results.summary())
    assert getattr(results, name) is getattr(selection, name)
    assert {"models", "history", "cv_table"} & set(dir(results)) == {name}
