# Robust errors from R's sandwich. Run it in this folder, to write sandwich.json.
library(sandwich)
set.seed(1)
n <- 40
d <- data.frame(a = round(rnorm(n), 2), b = round(runif(n), 2), w = round(runif(n, 0.5, 3), 2),
                g = sample(8, n, TRUE))
d$y <- round(rgamma(n, 4, 4 / exp(d$a / 2)), 3)
d$event <- rbinom(n, 1, plogis(d$a))
d$count <- rpois(n, exp(1 + d$a / 2))
d$wins <- rbinom(n, 6, plogis(d$a))
d$losses <- rpois(n, 2) + 1

tight <- function(formula, family) {
  fit <- glm(formula, family, d, control = list(epsilon = 1e-15, maxit = 200))
  glm(formula, family, d, start = coef(fit))  # so that the working weights are the final ones
}
fits <- list(
  ols = lm(y ~ a + b, d), wls = lm(y ~ a + b, d, weights = w),
  logit = tight(event ~ a + b, binomial()), poisson = tight(count ~ a + b, poisson()),
  gamma = tight(y ~ a + b, Gamma("log")), trials = tight(cbind(wins, losses) ~ a + b, binomial())
)
covariances <- lapply(fits, function(fit) c(
  sapply(paste0("HC", 0:3), function(type) vcovHC(fit, type), simplify = FALSE),
  list(cluster = vcovCL(fit, d$g, "HC1"), HAC = NeweyWest(fit, 3, prewhite = FALSE))
))
jsonlite::write_json(list(data = d, covariances = covariances), "sandwich.json",
                     dataframe = "columns", digits = 12)
