"""The maths of what ran, written out: `notation.py` has formulas, and `document.py` sets them as text or LaTeX."""
