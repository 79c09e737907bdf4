# Writes bootstrap.json. Run it in this folder: Rscript bootstrap.R
library(rms)
library(survival)
library(jsonlite)

# validate() draws nothing but its samples, so the same seed gives them again.
record <- function(fit, n, B = 8, ...) {
  set.seed(1)
  table <- unclass(rms::validate(fit, B = B, ...))
  stopifnot(table[, "n"] == B)
  set.seed(1)
  samples <- t(replicate(B, sample(n, replace = TRUE))) - 1
  columns <- c("index.orig", "optimism", "index.corrected")
  list(samples = samples, table = apply(table[, columns], 1, unname, simplify = FALSE))
}

births <- transform(MASS::birthwt, race = factor(race))
output <- list(
  rms = as.character(packageVersion("rms")),
  ols = record(ols(bwt ~ age + lwt + race + smoke + ht + ui, births, x = TRUE, y = TRUE), 189),
  lrm = record(lrm(low ~ age + lwt + race + smoke + ht + ui, births, x = TRUE, y = TRUE), 189),
  cph = record(
    cph(Surv(time, status) ~ trt + celltype + karno + age, veteran, x = TRUE, y = TRUE, eps = 1e-9),
    137
  )
)
write_json(output, "bootstrap.json", digits = 12, auto_unbox = TRUE)
