# Writes lda.json. Run it in this folder: Rscript lda.R
library(MASS)
library(jsonlite)

record <- function(formula, train, test, ...) {
  fit <- lda(formula, train, ...)
  predicted <- predict(fit, test)
  list(posterior = unname(predicted$posterior), scores = unname(predicted$x),
       scaling = unname(fit$scaling))
}

every_tenth <- function(data) data[seq(1, nrow(data), by = 10), ]

output <- list(
  MASS = as.character(packageVersion("MASS")),
  iris = record(Species ~ ., iris, every_tenth(iris)),
  iris_priors = record(Species ~ ., iris, every_tenth(iris), prior = c(0.1, 0.3, 0.6)),
  glass = record(type ~ ., fgl, every_tenth(fgl)),
  pima = record(type ~ ., Pima.tr, every_tenth(Pima.tr)),
  pima_equal = record(type ~ ., Pima.tr, every_tenth(Pima.tr), prior = c(0.5, 0.5))
)
write_json(output, "lda.json", digits = I(13), auto_unbox = TRUE)
