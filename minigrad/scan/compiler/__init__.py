"""Makes `scan` fast. Without this folder it gives the same results, as a plain loop.

trace       record the ops of one step
effects     notice what it does in Python alone (bytecode: what its code names; trusted: the libraries it may use)
program     turn them into symbolic values
derivative  derive the step's backward with the engine's traversal and rules
schedule    move what need not wait for the state out of the loop
numpy_code  write each pass as Python (c_code and the C files: write its loop in C)
toolchain   build and load that C (system: find and run the compiler; workers: share the rows among threads)
plan        run those stages, once for each kind of step
node        the way in: run a plan as one node of the graph, or say why the loop must run
single      the same for one call of a built-in cell
"""

from minigrad.scan.compiler.node import run as run
from minigrad.scan.compiler.single import SingleStep as SingleStep
