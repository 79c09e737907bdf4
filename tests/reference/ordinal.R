# Writes ordinal.json. Run it in this folder: Rscript ordinal.R
library(MASS)
library(jsonlite)

tight <- list(reltol = 1e-15, maxit = 5000)
every_tenth <- function(data) data[seq(1, nrow(data), by = 10), ]
record <- function(fit, data) {
  list(slopes = as.list(coef(fit)), cuts = fit$zeta, errors = sqrt(diag(vcov(fit))),
       llf = c(logLik(fit)), aic = AIC(fit), df_resid = fit$df.residual,
       probabilities = unname(predict(fit, every_tenth(data), type = "probs")))
}

births <- transform(birthwt, visits = ordered(pmin(ftv, 3)), lwt = lwt / 100, age = age / 10)
full <- visits ~ factor(race) + age + lwt + smoke + ht + ui + ptl
output <- list(MASS = as.character(packageVersion("MASS")))
for (distr in c("logit", "probit")) {
  method <- c(logit = "logistic", probit = "probit")[[distr]]
  homes <- polr(Sat ~ Infl + Type + Cont, housing, Freq, method = method, Hess = TRUE, control = tight)
  visits <- polr(full, births, method = method, Hess = TRUE, control = tight)
  chosen <- stepAIC(visits, trace = 0)
  # clm has an analytic Hessian, and the scores that a sandwich needs.
  exact <- ordinal::clm(full, data = births, link = distr, gradTol = 1e-10)
  clustered <- sandwich::vcovCL(exact, cluster = births$bwt %/% 100, type = "HC1")
  output[[distr]] <- list(
    housing = record(homes, housing), births = record(visits, births),
    ratios = dropterm(homes, test = "Chisq")$LRT[-1],
    chosen = I(labels(terms(chosen))), chosen_aic = AIC(chosen),
    HC0 = sqrt(diag(sandwich::sandwich(exact))), clustered = sqrt(diag(clustered))
  )
}
write_json(output, "ordinal.json", digits = I(13), auto_unbox = TRUE)
