"""The pictures of generated loops say what the generator knows."""

from tests.draw.comparing import judged
from tests.unroll.loop_programs import choices_of, run_program, source, truth_of_program
from tests.unroll.truth import seeds


def names_of(choices):
    """What the picture may call each tensor: the variables that held it."""
    names = {name: {name} for name in ("h", "c", "n", "g", "y", "term")}
    names["x"] = {"x", "xs", "batch", "rows", "flipped", "tokens", "numbers", "word", "below"}
    names["helpers"] = {"squash", "soften", "times", "recur", "cell", "Cell"}
    names["other"] = {"noise", "m", "keep", "alive", "wanted", "classes"}
    if "times" in choices.sum:
        names["x"].add("v")
    if choices.lag > 1:
        names["h"].add("hs")
    if choices.above == "inner loop":
        names["h"] |= {"hs", "below", "v", "h_2", "state0", "state1"}  # the last three are defaults
    return names


def judge(choices):
    """Some pictures have their middle steps folded, and some their cells open."""
    steps = [0, -1] if choices.seed % 3 == 0 and choices.lag == 1 else slice(None)
    detail = "gate" if choices.seed % 7 == 0 else "cell"
    loss = run_program(choices)["loss"]
    return judged(loss, truth_of_program(choices), names_of(choices), detail=detail, steps=steps)


def test_no_picture_of_a_generated_loop_is_false_and_few_fall_back():
    fallbacks = {}
    for seed in seeds(120):
        choices = choices_of(seed)
        faults, fallbacks[seed] = judge(choices)
        assert not faults, f"seed {seed}:\n{source(choices)}"
    fallen = {seed: why for seed, why in fallbacks.items() if why}
    assert len(fallen) <= 0.03 * len(fallbacks), fallen
