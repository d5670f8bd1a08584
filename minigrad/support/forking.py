"""A lock that `os.fork` waits for.

Hold it during an import, while starting a program, or while a setting of the process is changed. A child that is forked
at such a moment would hang, or keep that setting.
"""

import os
import threading

no_fork = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=no_fork.acquire, after_in_parent=no_fork.release, after_in_child=no_fork.release)
