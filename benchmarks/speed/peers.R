# The peers in R. workers.py describes the protocol.
suppressPackageStartupMessages({
  library(glmnet)
  library(fixest)
  library(leaps)
  library(survival)
  library(jsonlite)
})
setFixest_nthreads(0)
setFixest_notes(FALSE)
folder <- commandArgs(trailingOnly = TRUE)[1]

read_data <- function(request) {
  read <- function(name) {
    path <- file.path(folder, name)
    readBin(path, "double", file.size(path) / 8)
  }
  d <- sapply(request$names, read, simplify = FALSE)
  d$x <- if (is.null(d$values)) {
    matrix(d$x, request$shape[1], dimnames = list(NULL, paste0("x", seq_len(request$shape[2]))))
  } else {
    Matrix::sparseMatrix(d$rows, p = d$starts, x = d$values, dims = request$shape, index1 = FALSE)
  }
  d$family <- request$family
  if (d$family == "mgaussian") d$y <- matrix(d$y, request$shape[1])
  if (d$family == "cox") d$y <- Surv(d$y, d$status)
  d
}

fit_glmnet <- function(d, ...) {
  glmnet(d$x, d$y, d$family, d$weights, cox.ties = "breslow", ...)
}

path_coefs <- function(fit) {
  slopes <- if (is.list(fit$beta)) fit$beta else list(fit$beta)
  intercepts <- matrix(if (is.null(fit$a0)) 0 else fit$a0, length(slopes), length(fit$lambda))
  parts <- lapply(seq_along(slopes), function(k) rbind(intercepts[k, ], as.matrix(slopes[[k]])))
  aperm(simplify2array(parts), c(1, 3, 2))
}

# Each job has an untimed `prepare`, a timed `run`, and an untimed `answer`.
job <- function(run, answer = function(fit) 0, prepare = identity) {
  list(run = run, answer = answer, prepare = prepare)
}
with_frame <- function(d) c(d, list(frame = data.frame(d$x, y = d$y)))
positions <- function(names) as.numeric(sub("x", "", names)) - 1

# The last column is the group, and the first may have a random slope.
fit_lmer <- function(d, slope, reml = TRUE) {
  names <- colnames(d$x)
  random <- sprintf("(%s | %s)", if (slope) names[1] else "1", tail(names, 1))
  formula <- reformulate(c(head(names, -1), random), "y")
  frame <- d$frame
  eval(bquote(lme4::lmer(.(formula), frame, REML = .(reml), na.action = na.fail)))
}

jobs <- list(
  code = job(function(d, code) eval(parse(text = code), d), prepare = with_frame),
  lmer = job(fit_lmer, function(fit) c(logLik(fit)), with_frame),
  dredge = job(
    function(d, slope) {
      frame <- d$frame  # dredge runs the fit's call again, here.
      suppressMessages(MuMIn::dredge(fit_lmer(d, slope, FALSE), rank = "AIC"))
    },
    function(table) head(table$AIC, 5),
    with_frame
  ),
  grid = job(fit_glmnet, function(fit) fit$lambda),
  path = job(fit_glmnet, path_coefs),
  classes_cv = job(
    function(d, ...) cv.glmnet(d$x, d$y, family = d$family, foldid = d$folds + 1, ...),
    function(fit) path_coefs(fit$glmnet.fit)
  ),
  cv = job(function(d, alpha = 1, lambda = NULL, relax = FALSE) {
    for (ratio in alpha) {
      cv.glmnet(
        d$x, d$y, family = d$family, foldid = d$folds + 1,
        alpha = ratio, lambda = lambda, relax = relax, gamma = 0
      )
    }
  }),
  stability = job(function(d, splits, alpha) {
    set.seed(1)
    for (split in seq_len(splits)) {
      halve <- function(rows) sample(rows, length(rows) %/% 2)
      rows <- unlist(lapply(split(seq_along(d$y), d$y), halve))
      for (ratio in alpha) {
        fit <- cv.glmnet(d$x[rows, ], d$y[rows], family = d$family, alpha = ratio)
        coef(fit, s = "lambda.min") != 0
      }
    }
  }),
  # The last two columns are the effects.
  absorbed = job(
    function(d) {
      names <- colnames(d$x)
      effects <- tail(names, 2)
      formula <- as.formula(paste(
        "y ~", paste(head(names, -2), collapse = "+"), "|", paste(effects, collapse = "+")
      ))
      (if (d$family == "gaussian") feols else fepois)(formula, d$frame, cluster = effects[1])
    },
    function(fit) cbind(coef(fit), se(fit)),
    with_frame
  ),
  # The last column holds the sets.
  matched = job(
    function(d) {
      terms <- c(head(colnames(d$x), -1), sprintf("strata(%s)", tail(colnames(d$x), 1)))
      clogit(reformulate(terms, "y"), d$frame)
    },
    coef,
    with_frame
  ),
  tweedie = job(
    function(d, power) glm(y ~ ., statmod::tweedie(power, 0), d$frame), deviance, with_frame
  ),
  subsets = job(
    function(d, method) regsubsets(d$x, d$y, nvmax = ncol(d$x), method = method, really.big = TRUE),
    function(fit) fit$ress[, 1]  # by size, from the intercept alone
  ),
  validate = job(
    function(d, samples, backward) {
      fit <- rms::lrm(reformulate(colnames(d$x), "y"), d$frame, x = TRUE, y = TRUE)
      capture.output(table <- rms::validate(fit, B = samples, bw = backward))
      table
    },
    function(table) (table["Dxy", "index.corrected"] + 1) / 2,
    function(d) {
      loadNamespace("rms")
      with_frame(d)
    }
  ),
  polr = job(
    function(d) MASS::polr(ordered(y) ~ ., d$frame, Hess = TRUE), function(fit) AIC(fit), with_frame
  ),
  polr_step = job(
    function(d) {
      frame <- transform(d$frame, y = ordered(y))
      null <- do.call(MASS::polr, list(y ~ 1, frame))
      MASS::stepAIC(null, scope = reformulate(colnames(d$x), "y"), trace = 0)
    },
    function(fit) AIC(fit),
    with_frame
  ),
  step = job(
    function(d, direction) {
      full <- reformulate(colnames(d$x), "y")
      start <- if (direction == "backward") full else y ~ 1
      frame <- d$frame
      environment(start) <- environment()
      fit <- if (d$family == "gaussian") lm(start, frame) else glm(start, binomial, frame)
      step(fit, scope = full, direction = direction, trace = 0)
    },
    function(fit) sort(positions(labels(terms(fit)))),
    with_frame
  )
)

run_job <- function(request, d) {
  chosen <- jobs[[request$job]]
  d <- chosen$prepare(d)
  gc(full = FALSE)
  start <- Sys.time()
  fit <- suppressWarnings(do.call(chosen$run, c(list(quote(d)), request$options)))
  seconds <- as.numeric(Sys.time() - start, units = "secs")
  answer <- as.array(chosen$answer(fit))
  writeBin(as.double(answer), file.path(folder, "answer"))
  list(seconds = seconds, shape = I(rev(dim(answer))))
}

reply <- function(value) {
  cat(toJSON(value, auto_unbox = TRUE, digits = NA), "\n", sep = "")
  flush(stdout())
}

version_of <- function(name) packageDescription(name)$Version
packages <- c("glmnet", "leaps", "fixest", "survival", "MASS", "lme4", "MuMIn", "rms")
reply(lapply(c(setNames(packages, packages), R = "stats"), version_of))
input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  request <- fromJSON(line)
  reply(tryCatch(
    if (request$job == "load") {
      loaded <- read_data(request)
      list(loaded = TRUE)
    } else {
      run_job(request, loaded)
    },
    error = function(e) list(error = conditionMessage(e))
  ))
}
