# Writes matched.json. Run it in this folder: Rscript matched.R
library(survival)
library(jsonlite)

record <- function(formula, data) {
  fit <- clogit(formula, data, method = "exact", eps = 1e-12, toler.chol = 1e-14)
  list(params = unname(coef(fit)), bse = unname(sqrt(diag(vcov(fit)))), llf = fit$loglik[2],
       llnull = fit$loglik[1], aic = AIC(fit), bic = BIC(fit))
}

bacteria <- transform(MASS::bacteria, found = y == "y")
output <- list(
  survival = as.character(packageVersion("survival")),
  sets = record(case ~ spontaneous + induced + strata(stratum), infert),
  pooled = record(case ~ factor(spontaneous) + induced + age + strata(education), infert),
  offset = record(case ~ spontaneous + offset(induced) + strata(pooled.stratum), infert),
  bacteria = record(found ~ week + I(week^2) + strata(ID), bacteria)
)
write_json(output, "matched.json", digits = I(13), auto_unbox = TRUE)
