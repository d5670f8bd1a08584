"""The call path of each op: which function called which, and from where. `timeline/` reads loops and names from it."""

import functools
import os
import sys
from types import CodeType, FrameType
from typing import Any, cast

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_DEMO = os.path.join(_PACKAGE, "cli", "demo.py")  # it is a program like a user's


class _Files(dict[str, bool]):
    """Whether each file is minigrad's."""

    def __missing__(self, filename: str) -> bool:
        self[filename] = filename.startswith(_PACKAGE) and filename != _DEMO
        return self[filename]


_is_ours = _Files().__getitem__  # quicker than `startswith` or `functools.cache`, and each op asks twice


class Call:
    """One call of a function of the user's, or one call into minigrad with all that minigrad does for it.

    The ops of one call share one `Call`, so compare by `is`. It holds no frame, and so none of the user's variables.
    """

    __slots__ = ("caller", "code", "offset")

    code: CodeType  # of the function that was called
    caller: "Call | None"  # None for a module's own code, such as a script or a notebook cell
    offset: int  # of the instruction in the caller's code that made this call

    @property
    def is_ours(self) -> bool:
        return _is_ours(self.code.co_filename)

    def __call__(self, *event: object) -> None:
        """A `Call` is kept in its frame's `f_trace`, which Python calls if someone turns tracing on."""

    def __repr__(self) -> str:
        return f"<Call of {self.code.co_qualname}>"


def current_call() -> Call:
    """The call into minigrad that is recording an op. `_record` asks, once for each op, so this must be quick.

    A frame has one field that may hold an object of ours and ends with it, `f_trace`. So each call is worked out once.
    """
    frame = sys._getframe(3)  # past this function, `_record` and the op
    if not _is_ours(frame.f_code.co_filename):  # the op was called directly
        frame = sys._getframe(1)
    outer = frame.f_back
    while outer is not None and _is_ours(outer.f_code.co_filename):
        frame = outer
        outer = frame.f_back

    call = frame.f_trace
    if type(call) is Call:
        return call
    if sys.gettrace() is not None:
        return _call_while_tracing(frame)

    # Make a Call for this frame, and for each of its callers until one has a Call already.
    innermost = call = Call()
    while True:
        call.code = frame.f_code
        call.offset = 0 if outer is None else outer.f_lasti
        frame.f_trace = call
        if outer is None:
            call.caller = None
            return innermost

        caller = outer.f_trace
        if type(caller) is not Call:
            frame, outer = _entry_and_caller(outer)
            caller = frame.f_trace
        if type(caller) is Call:
            call.caller = caller
            return innermost
        call.caller = Call()
        call = call.caller


def repeated(call: Call, loop: Call, copies: dict[Call, Call]) -> Call:
    """A call that was traced in one step of a loop, as a call of another step. `loop` runs the steps."""
    if call.code is loop.code:
        return loop
    if call not in copies:
        again = Call()
        again.code = call.code
        again.offset = call.offset
        again.caller = call.caller and repeated(call.caller, loop, copies)
        copies[call] = again
    return copies[call]


def _entry_and_caller(frame: FrameType) -> tuple[FrameType, FrameType | None]:
    """The frame or, within minigrad, the one by which minigrad was entered; and the frame that called that."""
    outer = frame.f_back
    code = frame.f_code
    if not _is_ours(code.co_filename):
        return frame, None if code.co_name == "<module>" else outer
    while outer is not None and _is_ours(outer.f_code.co_filename):
        frame = outer
        outer = frame.f_back
    return frame, outer


def _call_while_tracing(innermost: FrameType) -> Call:
    """A debugger or a coverage tool needs `f_trace` for itself. Only then do we hold on to recent frames."""
    path = []
    outer: FrameType | None = innermost
    while outer is not None:
        frame, outer = _entry_and_caller(outer)
        path.append((frame, outer))

    call: Any = None
    for frame, outer in reversed(path):
        caller = call
        call = frame.f_trace  # a Call, if the frame began before the tracing did
        if type(call) is not Call:
            call = _recent_call(frame)
        if not hasattr(call, "code"):
            call.code = frame.f_code
            call.offset = 0 if outer is None else outer.f_lasti
            call.caller = caller
    return cast(Call, call)


@functools.lru_cache(2048)  # more than the frames of one stack, at Python's default recursion limit
def _recent_call(frame: FrameType) -> Call:
    return Call()
