"""Keep PyTorch from deadlocking in a forked child.

On Linux, PyTorch runs on GNU OpenMP. A child inherits the state of the forking thread's pool but not its threads, so
its first parallel region waits for them indefinitely.
"""

import os
import sys

OMP_PAUSE_HARD = 2
PF_FORKNOEXEC = 0x40  # the Linux process flag for "forked, and has not called exec"


def install_fork_handler() -> None:
    """Call this once, before t2sfast imports PyTorch."""
    if not os.path.exists("/proc/self/stat"):  # not Linux
        return
    if "torch" in sys.modules and _is_forked_child():
        # The parent may have started a pool without the handler. Such a pool can be neither used nor released.
        sys.modules["torch"].set_num_threads(1)
    else:
        os.register_at_fork(before=_release_thread_pool)


def _is_forked_child() -> bool:
    with open("/proc/self/stat", "rb") as file:
        flags = file.read().rpartition(b")")[2].split()[6]  # the command name before ")" may contain spaces
    return bool(int(flags) & PF_FORKNOEXEC)


def _release_thread_pool() -> None:
    """Join the calling thread's OpenMP threads. Parent and child each start new ones in their next parallel region."""
    if "torch" in sys.modules:
        import ctypes

        ctypes.CDLL("libgomp.so.1").omp_pause_resource_all(OMP_PAUSE_HARD)
