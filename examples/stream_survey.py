"""Three questions about the stream survey, each answered by a Bayes factor."""

from stream_models import body_length, body_mass, fit, mayfly_counts

import pymc_bridge as pb

QUESTIONS = {
    "Does the count follow the sediment?": (mayfly_counts, "sediment", "constant"),
    "Can the riffles be pooled?": (body_mass, "riffle", "pooled"),
    "One cohort or two?": (body_length, "two cohorts", "one cohort"),
}

fits = {}
for question, (build, larger, smaller) in QUESTIONS.items():
    pair = {larger: fit(build(True)), smaller: fit(build(False))}
    print(f"\n{question}\n{pb.compare(pair, random_seed=1).to_string()}")
    fits |= pair

print("\nHow much does the first answer owe to the prior on the slope?")
curve = pb.prior_sensitivity(
    *fits["sediment"], var_names="slope", scales=[0.25, 1, 4, 16], null=fits["constant"], random_seed=1
)
print(curve.to_dataframe()[["log_bf", "log_bf_mcse", "evidence"]])

print("\nDo other estimators confirm it?")
print(pb.compare_estimators(*fits["sediment"], random_seed=1).to_string())
