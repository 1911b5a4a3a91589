"""Two threads that add to a total with a system call in between; "racy" leaves out the lock."""
import contextlib
import os
import sys
import threading

lock = contextlib.nullcontext() if sys.argv[1] == "racy" else threading.Lock()
total = 0


def add():
    global total
    with lock:
        seen = total
        os.stat(".")
        total = seen + 1


threads = [threading.Thread(target=add) for _ in range(2)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
assert total == 2, "an update was lost"
