"""In which round of which loop each op ran. Whether a loop is a recurrence is decided later, in rows/.

run            a loop's ops, round by round
control_flow   the loops of a function, read from its bytecode
python_loops   the rounds of `for`, `while` and comprehensions, from the call paths
hidden_turns   two nested loops that the call paths show as one
declared       the rounds of layers, `scan` and `mg.step`
written_out    steps that no loop ran
sites          the same op in another round
"""
