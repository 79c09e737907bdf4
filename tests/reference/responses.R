# Writes responses.json: several responses, and the relaxed lasso. Run it in this folder.
library(glmnet)
library(jsonlite)
library(sandwich)

glmnet.control(fdev = 0, devmax = 1)
precise <- list(thresh = 1e-20, maxit = 1e7)

cars <- transform(mtcars, cyl = factor(cyl))
fit <- lm(cbind(mpg, qsec, drat) ~ cyl + wt + hp + am, cars)
pillai <- function(term) {
  test <- anova(fit, update(fit, paste(". ~ . -", term)))
  unlist(test[2, c("num Df", "approx F", "Pr(>F)")], use.names = FALSE)
}
y <- as.matrix(mtcars[c("mpg", "qsec", "drat")])
x <- as.matrix(mtcars[c("cyl", "disp", "hp", "wt", "vs", "am", "gear")])
alphas <- c(3, 1, 0.3, 0.1, 0.01)
path <- glmnet(x, y, "mgaussian", weights = mtcars$carb, lambda = alphas, control = precise)
several <- list(
  params = unname(coef(fit)), cov = unname(vcov(fit)), HC3 = unname(vcovHC(fit, "HC3")),
  cluster = unname(vcovCL(fit, cars$carb, type = "HC0", cadjust = FALSE)),
  wilks = anova(fit, update(fit, . ~ . - cyl), test = "Wilks")[2, "Pr(>F)"],
  anova = t(sapply(c("cyl", "wt", "hp", "am"), pillai)), alphas = alphas,
  path = unname(t(do.call(rbind, lapply(coef(path), as.matrix))))
)

relaxed <- function(x, y, family, alphas, ...) {
  folds <- rep(1:5, length.out = nrow(x))
  tuned <- cv.glmnet(as.matrix(x), y, family = family, lambda = alphas, foldid = folds,
                     relax = TRUE, control = precise, ...)
  choice <- function(rule) {
    params <- coef(tuned, s = paste0("lambda.", rule), gamma = paste0("gamma.", rule))
    params <- if (is.list(params)) do.call(cbind, params) else params
    list(alpha = tuned$relaxed[[paste0("lambda.", rule)]], params = unname(as.matrix(params)),
         blend = tuned$relaxed[[paste0("gamma.", rule)]])
  }
  each <- function(name) unlist(lapply(tuned$relaxed$statlist, `[[`, name), use.names = FALSE)
  list(alphas = alphas, score = each("cvm"), se = each("cvsd"), min = choice("min"),
       `1se` = choice("1se"))
}
steps <- function(first) first * 0.7^(0:11)
boston <- MASS::Boston[1:505, ]
pima <- MASS::Pima.tr

output <- list(
  glmnet = as.character(packageVersion("glmnet")),
  several = several,
  gaussian = relaxed(boston[1:13], boston$medv, "gaussian", steps(4)),
  binomial = relaxed(pima[1:7], pima$type, "binomial", steps(0.15)),
  poisson = relaxed(quakes[1:4], quakes$stations, "poisson", steps(12)),
  mgaussian = relaxed(x[1:30, ], y[1:30, ], "mgaussian", steps(4))
)
write_json(output, "responses.json", digits = I(10), auto_unbox = TRUE)
