# Writes mixed.json: lme4's fits and lmerTest's type II tests.
#   Rscript mixed.R
suppressPackageStartupMessages({
  library(lmerTest)
  library(jsonlite)
})
control <- lmerControl("bobyqa", optCtrl = list(rhoend = 1e-11), check.conv.singular = "ignore")

describe <- function(formula, data, w = rep(1, nrow(data)), reordered = NULL) {
  data <- cbind(as.data.frame(data), w = w)
  lapply(c(reml = TRUE, ml = FALSE), function(reml) {
    fit_of <- function(f) do.call(lmer, list(f, data, REML = reml, control = control, weights = w))
    fit <- fit_of(formula)
    tests <- anova(fit, type = 2)
    # lmerTest does not take a factor to be contained in its interaction with a number. Its test
    # beside the number alone is of type I, with the number first.
    if (!is.null(reordered)) tests[1, ] <- anova(fit_of(reordered), type = 1)[2, ]
    list(
      coef = I(unname(fixef(fit))), se = I(unname(sqrt(diag(as.matrix(vcov(fit)))))),
      cov_re = unname(VarCorr(fit)[[1]][, , drop = FALSE]), scale = sigma(fit)^2,
      llf = c(logLik(fit)), aic = AIC(fit), bic = BIC(fit), fitted = unname(head(fitted(fit), 12)),
      singular = isSingular(fit),
      terms = I(rownames(tests)), statistic = I(tests$`F value`), pvalue = I(tests$`Pr(>F)`)
    )
  })
}

chicks <- transform(ChickWeight, Diet = factor(Diet))
oats <- transform(nlme::Oats, Variety = as.character(Variety))[-c(3, 10, 11, 40, 66), ]
schools <- transform(nlme::MathAchieve, Sex = as.character(Sex))
write_json(
  list(
    sleep = describe(Reaction ~ Days + (Days | Subject), sleepstudy),
    weighted = describe(Reaction ~ Days + (Days | Subject), sleepstudy, 1 + sleepstudy$Days %% 3),
    slope = describe(Reaction ~ Days + (0 + Days | Subject), sleepstudy),
    chicks = describe(weight ~ Diet * Time + (Time | Chick), chicks,
                      reordered = weight ~ Time * Diet + (Time | Chick)),
    curved = describe(weight ~ Diet + Time + (Time + I(Time^2 / 20) | Chick), chicks),
    oats = describe(yield ~ Variety * nitro + (1 | Block), oats,
                    reordered = yield ~ nitro * Variety + (1 | Block)),
    singular = describe(yield ~ Variety + nitro + (nitro | Block), oats),
    schools = describe(MathAch ~ Minority + Sex + SES + MEANSES + (SES | School), schools)
  ),
  "mixed.json", digits = 12, auto_unbox = TRUE
)
