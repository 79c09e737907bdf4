# Writes pooling.json: mice's imputations of survival's pbc, and what it pools from them.
# Run from this folder: Rscript pooling.R
suppressMessages({library(mice); library(survival)})

data <- with(pbc, data.frame(
  time, dead = as.numeric(status == 2), age, bili, albumin, chol, copper, stage = factor(stage)
))
imputed <- mice(data, m = 5, seed = 1, printFlag = FALSE)
frames <- complete(imputed, "all")
fit_each <- function(fit, right) as.mira(lapply(frames, function(frame) fit(right, frame)))

figures <- function(fit) {
  right <- "stage + age + log(bili) + chol + copper"
  full <- fit_each(fit, right)
  pooled <- pool(full)
  table <- summary(pooled, conf.int = TRUE)
  joint <- function(less) {
    D1(full, fit_each(fit, paste(right, less)), dfcom = pooled$pooled$dfcom[1])$result[1, ]
  }
  list(
    params = table$estimate, bse = table$std.error, pvalues = table$p.value, df = table$df,
    lower = table$conf.low, riv = pooled$pooled$riv, fmi = pooled$pooled$fmi,
    stage = unname(joint("- stage")), pair = unname(joint("- chol - copper"))
  )
}

jsonlite::write_json(list(
  mice = as.character(packageVersion("mice")),
  filled = lapply(imputed$imp[c("chol", "copper", "stage")], function(values) {
    unname(lapply(values, function(column) as.numeric(as.character(column))))
  }),
  OLS = figures(function(right, frame) lm(as.formula(paste("albumin ~", right)), frame)),
  Logit = figures(function(right, frame) {
    glm(as.formula(paste("dead ~", right)), binomial, frame, control = list(epsilon = 1e-14))
  }),
  PHReg = figures(function(right, frame) coxph(as.formula(paste("Surv(time, dead) ~", right)), frame))
), "pooling.json", digits = NA, auto_unbox = TRUE)
