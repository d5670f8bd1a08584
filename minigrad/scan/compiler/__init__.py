"""A tracing compiler for `scan` and for formulas. Without this folder, they run in their plain form.

The stages, in order:

1. tracer      records the ops of one step, as a `Trace` (trace.py).
   effects     looks for side effects in Python, which a trace would miss (with bytecode.py and trusted.py).
2. program     turns the trace into a graph of symbolic values, and rewrites.py simplifies the graph.
3. derivative  derives the step's backward pass, with the engine's own traversal and rules.
4. schedule    moves out of the loop what has no loop-carried dependence.
5. numpy_code  writes each pass in Python. c_loop writes its loop in C, from the expressions in c_code.py.
6. toolchain   compiles and loads the C. system.py runs the C compiler.

The files that drive them:

entry   is where a scan comes in. It traces the step, or falls back to the plain loop.
plan    runs stages 2 to 6, once for each kind of step (with cache.py).
node    runs a plan as one node of the graph.
single  does the same for one call of a built-in cell.
formula runs a function of large arrays as one loop over rows. symbols.py records its ops, in place of stage 1.
"""

from minigrad.scan.compiler.entry import run as run
from minigrad.scan.compiler.formula import run_formula as run_formula
from minigrad.scan.compiler.single import SingleStep as SingleStep
