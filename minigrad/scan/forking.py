"""A lock that `os.fork` waits for.

Hold it during an import, or while starting a program. A child that is forked at such a moment would hang.
"""

import os
import threading

no_fork = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=no_fork.acquire, after_in_parent=no_fork.release, after_in_child=no_fork.release)
