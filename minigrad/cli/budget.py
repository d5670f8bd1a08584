"""What a picture will cost, judged from the recorded graph before any replay, and what the machine can spare."""

import math
import os
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

from minigrad.api import Tensor
from minigrad.engine import Fused, history, ops

_BYTES_PER_OP = 4000  # of Python objects: its node, and what the analysis notes about it
# A page within both limits takes about a second.
_QUICK_PAGE_OPS = 1500
_QUICK_PAGE_BYTES = 20_000_000
# A notebook checks a graph unasked only within these.
_QUICK_CHECK_OPS = 20_000
_QUICK_CHECK_BYTES = 300_000_000


class GraphSize(NamedTuple):
    """With each compiled loop counted as the ops that it stands for."""

    op_count: int
    value_bytes: int

    @property
    def replay_bytes(self) -> int:
        """An estimate: a replay may hold a value and a gradient for each node."""
        return 2 * self.value_bytes + _BYTES_PER_OP * self.op_count

    @property
    def has_quick_page(self) -> bool:
        return self.op_count <= _QUICK_PAGE_OPS and self.value_bytes <= _QUICK_PAGE_BYTES

    @property
    def has_quick_checks(self) -> bool:
        return self.op_count <= _QUICK_CHECK_OPS and self.value_bytes <= _QUICK_CHECK_BYTES


def size_of(loss: Tensor) -> GraphSize:
    op_count = 0
    value_bytes = 0
    for node in history([loss._current_node()]):
        if isinstance(node.op, Fused):
            step = _ops_of_each_step(node.op)
            op_count += node.op.steps * len(step)
            value_bytes += node.op.steps * sum(map(_bytes_of, step))
        else:
            op_count += node.op is not None
            value_bytes += _bytes_of(node)
    return GraphSize(op_count, value_bytes)


def _ops_of_each_step(loop: Fused) -> list[Any]:
    """Those that depend on the state or on x. What a cell makes of its weights alone, it makes once."""
    inputs = [slot for slot, line in enumerate(loop.lines) if line.op is None]
    varying = set(inputs[: loop.argument_count])
    found = []
    for slot, line in enumerate(loop.lines):
        if not varying.isdisjoint(line.slots):
            varying.add(slot)
            found.append(line)
    return found


def _bytes_of(result: Any) -> int:
    """Of a node, or of a line of a compiled step."""
    is_view = result.op in (ops.permute, ops.reshape)
    has_several_outputs = result.shape is None
    if is_view or has_several_outputs:
        return 0
    return int(math.prod(result.shape) * result.dtype.itemsize)


def require_memory_for(size: GraphSize) -> None:
    """Linux may kill a process that takes too much memory, and the training with it. So do not wait for an error."""
    available = available_bytes()
    if size.replay_bytes > available:
        problem = f"they need about {size.replay_bytes / 1e6:,.0f} MB, and {available / 1e6:,.0f} MB are available"
        raise MemoryError(f"{problem}. Use a smaller batch or fewer steps")


def available_bytes() -> float:
    """How much more memory this process can take. Windows needs no limit: it raises MemoryError."""
    if sys.platform == "win32":
        return math.inf
    if sys.platform != "linux":
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

    free = _number_in("/proc/meminfo", r"MemAvailable:\s*(\d+)") * 1024
    resident = _number_in("/proc/self/status", r"VmRSS:\s*(\d+)") * 1024
    mapped = _number_in("/proc/self/status", r"VmSize:\s*(\d+)") * 1024
    most_mapped = _number_in("/proc/self/limits", r"Max address space\s*(\d+)")  # as `ulimit -v` sets it
    return min(free, _container_limit() - resident, most_mapped - mapped)


def _container_limit() -> float:
    """The lowest memory limit of this process's control groups and those above them, in version 2 or 1."""
    limits = [math.inf]
    for group in re.findall(r"^\d+:(?:memory)?:/(.*)", _text_of("/proc/self/cgroup"), re.MULTILINE):
        for folder in (Path(group), *Path(group).parents):
            limits.append(_number_in(f"/sys/fs/cgroup/{folder}/memory.max", r"(\d+)"))
            limits.append(_number_in(f"/sys/fs/cgroup/memory/{folder}/memory.limit_in_bytes", r"(\d+)"))
    return min(limits)


def _number_in(file: str, pattern: str) -> float:
    """Infinity if there is none, as where a limit is "max" or "unlimited"."""
    match = re.search(pattern, _text_of(file))
    return int(match[1]) if match else math.inf


def _text_of(file: str) -> str:
    try:
        return Path(file).read_text("utf-8", "replace")
    except OSError:
        return ""
