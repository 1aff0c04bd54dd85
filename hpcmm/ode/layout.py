"""The head of the workspace, through which the generated step and the lane driver talk.

These slots come first; then the parameters, the state, and `DENSE_TERMS` slots for each readout.
"""

LANES = 8
DENSE_TERMS = 4

(
    START,  # the model's time when this stretch began
    CLOCK,  # 1, or 0 to hold the model's time still
    PHASE,  # a time inside this stretch, which decides every switch
    SPAN,  # the stretch's length
    RTOL,
    ATOL,
    ATOL_SHARE,  # a further absolute tolerance, as a share of LARGEST
    LARGEST,  # the largest amount of any species so far
    ELAPSED,  # counted from START, so that a tiny step after a late dose still moves it
    STEP,  # the size to try next
    LAST_STEP,
    LAST_ERROR,  # of the last accepted step
    ERROR,  # the squared error norm of the last try
    ACCEPTED,
    HEAD,
) = range(15)
STEADY_HEAD = LARGEST
