# Runs bridgesampling at its defaults on draws and a log density that r_peer.py supplies.
# Every message is a block of doubles. Ours begin with a tag: 1 before a point, 0 before the estimate.
suppressPackageStartupMessages(library(bridgesampling))

from_python <- file("stdin", "rb")
to_python <- file("/dev/stdout", "wb", raw = TRUE)
sink(stderr())  # anything printed would corrupt the messages

receive <- function(n) readBin(from_python, "double", n)
send <- function(tag, values) {
  writeBin(as.double(c(tag, values)), to_python)
  flush(to_python)
}

header <- as.list(setNames(receive(4), c("seed", "chains", "draws", "parameters")))
set.seed(header$seed)
labels <- sprintf("p%d", seq_len(header$parameters))
read_chain <- function() {
  values <- receive(header$draws * header$parameters)
  coda::mcmc(matrix(values, nrow = header$draws, byrow = TRUE, dimnames = list(NULL, labels)))
}
samples <- coda::mcmc.list(replicate(header$chains, read_chain(), simplify = FALSE))
unbounded <- structure(rep(Inf, length(labels)), names = labels)

ask_python <- function(point, data) {
  send(1, point)
  receive(1)
}
give_up <- function(condition) {
  message("bridgesampling gave up: ", conditionMessage(condition))
  NaN
}
estimate <- tryCatch(
  suppressWarnings(bridge_sampler(
    samples,
    log_posterior = ask_python, data = NULL, lb = -unbounded, ub = unbounded,
    method = commandArgs(trailingOnly = TRUE), silent = TRUE
  ))$logml,
  error = give_up
)
send(0, estimate)
