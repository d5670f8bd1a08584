"""A scripted model runs as plain Python."""

import minigrad as mg
from minigrad.compat import jit


def test_a_scripted_module_computes_and_has_gradients():
    @jit.script
    def square(x):
        return x * x

    class Cell(jit.ScriptModule):
        @jit.ignore(drop=True)
        def double(self, x):
            return 2 * x

        @jit.ignore
        def same(self, x):
            return x

        @jit.script_method
        def forward(self, x):
            return self.double(square(self.same(jit.annotate(mg.Tensor, x))))

    x = mg.tensor(3.0, requires_grad=True)
    jit.script(Cell())(x).backward()
    assert x.grad.item() == 12
