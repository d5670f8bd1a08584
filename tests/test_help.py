"""`help()` of every public name says what that name is, and how to call it."""

import inspect
import pickle
import pydoc
import re
from collections import defaultdict

import numpy as np
import pytest

import minigrad as mg

# Other spellings of one class, which help() shows under its first name.
ALIASES = {"minigrad.inference_mode"}


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("minigrad")


def exported(module):
    for name in module.__all__:
        thing = getattr(module, name)
        if inspect.ismodule(thing):
            yield from exported(thing)
        elif callable(thing) and is_ours(thing):
            yield f"{module.__name__}.{name}", thing


def members(cls):
    """Public methods and properties, inherited ones too, and a tensor's operators."""
    for base in filter(is_ours, cls.__mro__):
        for name, member in vars(base).items():
            function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
            is_operator = issubclass(mg.Tensor, base) and name.startswith("__") and "annotate" not in name
            if inspect.isfunction(function) and (is_operator or not name.startswith("_")):
                yield f"{base.__name__}.{name}", function


EXPORTED = dict(exported(mg))
PUBLIC = EXPORTED | {path: f for cls in EXPORTED.values() if inspect.isclass(cls) for path, f in members(cls)}
FUNCTIONS = {path: thing for path, thing in PUBLIC.items() if inspect.isfunction(thing)}


def test_the_walk_reaches_submodules_operators_properties_and_inherited_methods():
    assert {"minigrad.nn.utils.rnn.pad_sequence", "Tensor.__mul__", "Shapes.T", "_Cell.forward"} <= PUBLIC.keys()


def test_everything_has_a_docstring():
    assert [path for path, thing in PUBLIC.items() if not (thing.__doc__ or "").strip()] == []


def test_only_a_method_and_its_function_share_a_docstring():
    owners = defaultdict(dict)
    for path, thing in PUBLIC.items():
        owners[thing.__doc__][inspect.unwrap(thing)] = path
    assert [list(paths.values()) for paths in owners.values() if len(paths) > 1] == []


def test_everything_shows_the_name_it_is_called_by():
    named = {path: thing.__name__ for path, thing in PUBLIC.items() if hasattr(thing, "__name__")}
    assert {path for path, name in named.items() if name != path.rpartition(".")[2]} <= ALIASES


def test_no_signature_hides_its_arguments():
    def is_vague(function):
        kinds = {parameter.kind for parameter in inspect.signature(function).parameters.values()}
        return {inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD} <= kinds

    left_to_subclasses = {"Module.forward", "Function.forward", "Function.backward"}
    assert {path for path, function in FUNCTIONS.items() if is_vague(function)} == left_to_subclasses


def test_functions_pickle_and_have_no_self():
    for path in FUNCTIONS.keys() & EXPORTED.keys():
        assert pickle.loads(pickle.dumps(FUNCTIONS[path])) is FUNCTIONS[path]
        assert "self" not in inspect.signature(FUNCTIONS[path]).parameters, path


def test_the_first_operand_can_be_named_and_may_be_a_number_or_an_array():
    x = mg.tensor([1.0, 2.0])
    assert mg.sum(input=x).item() == 3
    assert mg.tanh(input=x).tolist() == pytest.approx(np.tanh([1, 2]))
    assert mg.add(input=2, other=x).tolist() == [3, 4]
    assert [f(2, x).tolist() for f in (mg.mul, mg.div, mg.pow, mg.gt)] == [[2, 4], [2, 1], [2, 4], [True, False]]
    assert mg.matmul(np.ones((1, 2)), x).tolist() == [3]


@pytest.mark.parametrize("compare", [mg.eq, mg.ne, mg.Tensor.eq, mg.Tensor.ne])
@pytest.mark.parametrize("other", [None, "a", [1.0]])
def test_comparing_by_name_with_a_non_number_raises(compare, other):
    with pytest.raises(TypeError, match="combines with tensors"):
        compare(mg.ones(1), other)


@pytest.mark.parametrize("name", ["tanh", "sigmoid", "cat", "concat", "hadamard", "mul", "matmul"])
def test_the_ops_of_an_rnn_give_formula_derivative_and_example(name):
    for owner in (mg,) if "cat" in name else (mg, mg.Tensor):
        formula, _, rest = getattr(owner, name).__doc__.partition("Derivative:")
        assert " = " in formula
        assert ">>>" in rest


@pytest.mark.parametrize("name", ["RNN", "LSTM", "GRU"])
def test_a_layer_shows_the_equations_of_its_cell(name):
    equations = inspect.getdoc(getattr(mg.nn, f"{name}Cell")).split("\n\n")[1]
    assert "h′ = " in equations
    assert equations in inspect.getdoc(getattr(mg.nn, name))


def test_help_of_tensor_lists_the_methods_of_every_topic():
    page = pydoc.render_doc(mg.Tensor, renderer=pydoc.plaintext)
    listed = set(re.findall(r"^ \|  (\w+)", page, re.MULTILINE))
    public = {name for name in dir(mg.Tensor) if not name.startswith("_")}
    assert {"sum", "grad", "add_", "clip", "T"} <= public <= listed


def test_no_method_of_tensor_is_defined_in_two_topics():
    owners = defaultdict(list)
    for base in filter(is_ours, mg.Tensor.__mro__):
        for name, member in vars(base).items():
            if inspect.isfunction(member) or isinstance(member, property):
                owners[name].append(base.__name__)
    assert {name: bases for name, bases in owners.items() if len(bases) > 1 and "annotate" not in name} == {}


@pytest.mark.parametrize("module", ["minigrad.api.tensor", "minigrad.engine.tensor"])
def test_names_that_released_pickles_hold_still_lead_to_the_same_things(module):
    def load(name):
        return pickle.loads(f"c{module}\n{name}\n.".encode())

    assert load("Tensor") is mg.Tensor
    assert load("where") is mg.where
    assert load("Selected") is type(mg.ones(2).max(0))
