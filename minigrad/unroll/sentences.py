"""What a verdict and its table say. Each is a whole sentence with named fields, which a translation can reorder."""

# How far the gradient reaches
REACHES = "The gradient from step {last} reaches {reach} of {count} steps."
ONE_STEP = "This layer ran for one step only, so it carries nothing from step to step."
ENTERS_UP_TO = "The gradient enters this row only up to step {last}, so it reaches {reach} of {count} steps."
ENTERS_DOWN_TO = "The gradient enters this row only down to step {last}, so it reaches {reach} of {count} steps."
UNUSED_STEPS = "No gradient gets to the {unused} that ran after step {last}."
USE_LAST_STATE = "A reverse row ends at step 1: use its last state, h_n, and not the last output."
CUT_OFF = "It is cut off at step {step}, as by detach()."

# Its factor for each step
SHRINKS = "Each step back multiplies it by about {factor:.3g}, so under {limit:.0%} of it is left at step {step}."
CHANGES = "Each step back multiplies it by about {factor:.3g}, so at step {step} it has {size:.3g} times its size."
NONE_LEFT = "None of it is left at step {step}."
NOT_FINITE = "The gradient is inf or NaN from step {step} back. detect_anomaly() names the op."

# What to make of that factor
USUAL = "A factor of {low} to {high} is usual for an untrained {cell}."
SATURATED = "In this layer, {share:.0%} of the sigmoid and tanh values are at their ends, where the slope is near 0."
ZERO_WEIGHT = "The recurrent weights are all zero, so the gates do not see the state."
WITHOUT_HOOKS = "This is the gradient without hooks."

# Nothing was measured
IN_DOUBT = "The gradient's reach is not given, because the steps are in doubt."
NO_GRADIENT = "No gradient reaches these states."
NO_STATE = "No state is carried between these steps."
NO_STEPS = (
    "This graph has no time steps. A loop has them if each round hands a state to a later one; "
    "mark any other loop with `with mg.step(t):`."
)
NO_LOSS = "For gradients, unroll a loss: one number that requires grad."
MORE_ROWS = "{count} more rows ran other sequences through the same weights: .names lists them."

# The short forms, for a plot's title and the page's list of rows
BRIEF_FACTOR = "reaches {reach} of {count} steps, ×{factor:.3g} a step"
BRIEF_REACH = "reaches {reach} of {count} steps"
BRIEF_ONE_STEP = "one step only"
BRIEF_NOT_FINITE = "inf or NaN from step {step} back"
BRIEF_IN_DOUBT = "the steps are in doubt"
