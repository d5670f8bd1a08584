"""The call path of each op: which function called which, and from where. `timeline/` reads loops and names from it."""

import functools
import os
import sys
from types import CodeType, FrameType

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep


@functools.cache
def _is_ours(filename: str) -> bool:
    return filename.startswith(_PACKAGE)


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


def call_of(frame: FrameType) -> Call:
    """The call that a running frame belongs to.

    A frame has one field that may hold an object of ours and ends with it, `f_trace`. So each call is worked out once.
    """
    frame, outer = _entry_and_caller(frame)
    call = frame.f_trace
    if type(call) is Call:
        return call
    caller = outer and outer.f_trace
    if type(caller) is not Call:
        caller = _call_and_callers(outer)
    return _new_call(frame, caller, outer)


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


def _call_and_callers(frame: FrameType | None) -> Call | None:
    """Go out to the first frame whose call is known, and then back in. A user's recursion may be too deep for ours."""
    unknown = []
    call = None
    while frame is not None:
        frame, outer = _entry_and_caller(frame)
        if type(frame.f_trace) is Call:
            call = frame.f_trace
            break
        unknown.append((frame, outer))
        frame = outer
    for frame, outer in reversed(unknown):
        call = _new_call(frame, call, outer)
    return call


def _new_call(frame: FrameType, caller: Call | None, outer: FrameType | None) -> Call:
    call = Call()
    call.code = frame.f_code
    call.caller = caller
    call.offset = 0 if outer is None else outer.f_lasti
    if sys.gettrace() is None:
        frame.f_trace = call
        return call
    # A debugger or a coverage tool needs `f_trace` for itself. Only then do we hold on to recent frames.
    kept = _calls_while_tracing(frame)
    if not kept:
        kept.append(call)
    return kept[0]


@functools.lru_cache(256)
def _calls_while_tracing(frame: FrameType) -> list[Call]:
    return []
