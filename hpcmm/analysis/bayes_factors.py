"""How much better one model explains the data than another, in the words of Kass and Raftery (1995)."""

import math

_GRADES = ((5, "very strong"), (3, "strong"), (1, "positive"))  # from so many nats on
_CLEAR = 2  # standard errors


def in_words(better: str, worse: str, gap: float, error: float) -> str:
    """`gap` is the difference of their log evidences, and `error` its standard error."""
    odds = f"10^{gap / math.log(10):.0f}" if gap > math.log(1e6) else f"{float(f'{math.exp(gap):.2g}'):,g}"
    factor = f"the Bayes factor is {odds} (its logarithm is {gap:.1f} ± {error:.1f})"
    grade = next((word for least, word in _GRADES if gap >= least), None)
    if not grade or gap < _CLEAR * error:
        return f"The data do not choose between {better} and {worse}: {factor}."
    return f"The data give {grade} evidence for {better} over {worse}: {factor}. It depends on the priors' widths."
