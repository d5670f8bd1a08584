"""The call path that each node keeps."""

import contextlib
import dis
import gc
import io
import pdb
import sys
import threading
import weakref

import pytest

import minigrad as mg
from minigrad import nn
from minigrad.engine import history


@contextlib.contextmanager
def traced_by(tracer):
    before = sys.gettrace()
    sys.settrace(tracer)
    try:
        yield
    finally:
        sys.settrace(before)


def trace_every_line(frame, event, argument):
    return trace_every_line


@pytest.fixture(params=[None, trace_every_line], ids=["plain", "traced"])
def tracer(request):
    return request.param


def weight():
    return mg.ones(2, requires_grad=True)


def calls_behind(tensor):
    return [node.call for node in history([tensor._node]) if node.op is not None]


def users_functions(call):
    names = []
    while call is not None:
        if not call.is_ours:
            names.append(call.code.co_name)
        call = call.caller
    return names


def line_of(call):
    """The line that made the call, counted from its function's `def`."""
    code = call.caller.code
    *_, instruction = (item for item in dis.get_instructions(code) if item.offset <= call.offset)
    return instruction.positions.lineno - code.co_firstlineno


def cell(h):
    doubled = h + h
    return doubled.tanh()


def loop(h, steps=3):
    for _ in range(steps):
        h = cell(h)
    return h


def test_each_call_has_one_call_object_with_its_caller_and_line(tracer):
    with traced_by(tracer):
        calls = calls_behind(loop(weight()))
    cells = [call.caller for call in calls]
    assert len(set(calls)) == 6
    assert all(call.is_ours for call in calls)
    assert [line_of(call) for call in calls] == [1, 2] * 3
    assert [cells.index(call) for call in cells] == [0, 0, 2, 2, 4, 4]
    assert {line_of(call) for call in cells} == {2}
    assert len({call.caller for call in cells}) == 1
    assert users_functions(calls[0])[:2] == ["cell", "loop"]


def test_the_ops_of_one_call_into_minigrad_share_it(tracer):
    linear = nn.Linear(2, 2)
    with traced_by(tracer):
        calls = calls_behind(linear(linear(mg.ones(1, 2))))
    assert len(calls) > 2
    assert len(set(calls)) == 2


def test_a_users_module_is_called_by_one_call_into_minigrad(tracer):
    class Model(nn.Module):
        def forward(self, h):
            return cell(h)

    model = nn.Sequential(Model(), Model())
    with traced_by(tracer):
        first, *_, last = [call.caller.caller for call in calls_behind(model(weight()))]
    assert first.code is last.code is Model.forward.__code__
    assert first is not last
    assert first.caller is last.caller
    assert first.caller.is_ours
    assert not first.caller.caller.is_ours


def test_a_generator_is_one_call_however_often_it_resumes(tracer):
    def states(h):
        for _ in range(3):
            h = h.tanh()
            yield h

    with traced_by(tracer):
        outputs = [(h, h * 2) for h in states(weight())]
    assert len({h._node.call.caller for h, _ in outputs}) == 1
    assert outputs[0][0]._node.call.caller.code is states.__code__


def test_recursion_near_pythons_limit_has_a_call_for_each_level(tracer):
    def recurse(h, depth):
        if depth > 0:
            return recurse(h, depth - 1)
        return cell(h)

    depth = sys.getrecursionlimit() - 200
    with traced_by(tracer):
        first, second = calls_behind(recurse(weight(), depth))
    assert users_functions(first).count("recurse") == depth + 1
    assert first.caller is second.caller


def test_threads_have_their_own_paths():
    results = []
    barrier = threading.Barrier(2, timeout=30)

    def work():
        h = weight()
        for _ in range(5):
            barrier.wait()
            h = cell(h)
        results.append({call.caller.caller for call in calls_behind(h)})

    threads = [threading.Thread(target=work) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    [first], [second] = results
    assert first is not second
    assert first.code is second.code is work.__code__


def test_a_path_ends_at_a_modules_own_code():
    names = {"w": weight()}
    exec("y = w * 2", names)
    script = names["y"]._node.call.caller
    assert script.code.co_name == "<module>"
    assert script.caller is None


def test_a_call_keeps_no_variable_alive_even_without_the_garbage_collector():
    def forward():
        local = mg.ones(2)
        return cell(weight())._node.call, weakref.ref(local), weakref.ref(local._array)

    gc.disable()
    try:
        with traced_by(None):
            call, tensor, array = forward()
        assert tensor() is None
        assert array() is None
    finally:
        gc.enable()
    assert users_functions(call)[:2] == ["cell", "forward"]


def test_tracing_may_begin_and_end_in_the_middle_of_a_function():
    def forward(h):
        h = cell(h)
        with traced_by(trace_every_line):
            h = cell(h)
        return cell(h)

    with traced_by(None):
        calls = calls_behind(forward(weight()))
    assert len({call.caller.caller for call in calls}) == 1
    assert [line_of(call) for call in calls] == [1, 2] * 3


def test_pdb_steps_through_a_function_that_has_recorded_ops():
    transcript = io.StringIO()
    commands = io.StringIO("next\nnext\nnext\ncontinue\n")
    debugger = pdb.Pdb(stdin=commands, stdout=transcript, nosigint=True, readrc=False)

    def forward(h):
        h = cell(h)
        debugger.set_trace()
        first = h * 2
        second = first * 3
        third = second * 4
        return third

    with traced_by(None):
        result = forward(weight())
    assert "-> second = first * 3" in transcript.getvalue()
    assert "-> third = second * 4" in transcript.getvalue()
    assert len(calls_behind(result)) == 5
