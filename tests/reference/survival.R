# Writes survival.json. Run it in this folder: Rscript survival.R
library(survival)
library(splines)
library(jsonlite)

lung$whole <- 1 + seq_len(nrow(lung)) %% 3
lung$part <- lung$whole / 1.7
lung$months <- ceiling(lung$time / 30)
veteran$celltype <- factor(as.character(veteran$celltype))
veteran$prior <- veteran$prior / 10  # survfit cannot match labels of unequal width.

record <- function(formula, data, rows, times, weights = NULL) {
  data$w <- if (is.null(weights)) 1 else data[[weights]]
  figures <- function(ties) {
    fit <- coxph(as.formula(formula), data, weights = w, ties = ties, model = TRUE,
                 id = seq_len(nrow(data)), eps = 1e-12, toler.chol = 1e-14)
    tests <- function(transform) unname(cox.zph(fit, transform)$table)
    curve <- function(row, type) {
      at <- summary(survfit(fit, data[row, ], conf.type = type), times, extend = TRUE)
      cbind(at$surv, at$std.err, at$lower, at$upper)
    }
    curves <- function(type) lapply(rows, curve, type)
    list(terms = names(fit$assign),
         tests = sapply(c("km", "rank", "identity", "log"), tests, simplify = FALSE),
         curves = sapply(c("log", "log-log", "plain"), curves, simplify = FALSE))
  }
  list(formula = formula, rows = rows - 1, times = times, weights = weights,
       efron = figures("efron"), breslow = figures("breslow"))
}

spline <- function(code) {
  basis <- suppressWarnings(eval(str2lang(code), lung))
  unname(predict(basis, c(-30, 0, 1, 45, 61.5, 82, 100))[, , drop = FALSE])
}

output <- list(
  survival = as.character(packageVersion("survival")),
  fits = list(
    plain = record("Surv(time, status) ~ age + sex + log(meal.cal) + ns(wt.loss, 3)",
                   lung, c(2, 4), c(100, 365, 700)),
    whole = record("Surv(months, status == 2) ~ age + factor(ph.ecog > 0) + strata(sex)",
                   lung, c(1, 7), c(3, 12, 20), "whole"),
    part = record("Surv(months, status) ~ age * sex + offset(ph.karno / 100)",
                  lung, c(1, 7), c(3, 12, 20), "part"),
    veteran = record("Surv(time, status) ~ celltype + karno + strata(trt, prior)",
                     veteran, c(1, 2, 100), c(30, 90, 200)),
    heart = record("Surv(start, stop, event) ~ age + as.factor(transplant) + strata(surgery)",
                   heart, c(4, 170), c(170, 400, 1000))
  ),
  splines = sapply(c(
    "ns(age)", "ns(age, 2)", "ns(age, df=3)", "ns(age, 4)", "ns(wt.loss, df=7)",
    "ns(age, 2, intercept=TRUE)", "ns(age, 5, intercept=TRUE)", "ns(age, knots=c(70, 50))",
    "ns(age, 3, Boundary.knots=c(45, 75))", "ns(ph.ecog, 4)"
  ), spline, simplify = FALSE)
)
write_json(output, "survival.json", digits = I(11), auto_unbox = TRUE, null = "null")
