"""Stop a job at a chosen point, so that the test can kill its driver exactly there.

A halted job waits for ever in its thread. Several can wait in one driver, each with its own
folder, and one SIGKILL then ends them all. This code runs in the driver's process.
"""

import os
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import psutil

from nmfspark.spark.engine.cached_blocks import CachedBlocks
from nmfspark.spark.runtime.frames import to_frame
from nmfspark.store.delta import DeltaTable


class Trap:
    """Halts each step that is in `before`, and says so once the steps in `after` are done.

    A step is a table's name, for a write; "-" and the name, for a delete; or "pass", for a pass
    over the rows. A number follows, from the second time on. A write in `during` hangs in its
    task, once that has files open.
    """

    def __init__(self, folder, before=(), during=(), after=()):
        self.folder, self.before, self.during, self.after = folder, before, during, after
        self.begun, self.done, self.halted = [], set(), set()

    def spring(self, action):
        """Run `action` in a thread, and return once it has halted."""
        with ExitStack() as stack:
            for owner, method, name in [
                (DeltaTable, "_write", lambda table: Path(table.location.text).name),
                (DeltaTable, "delete", lambda table: "-" + Path(table.location.text).name),
                (CachedBlocks, "run", lambda cached: "pass"),
            ]:
                watched = self._watched(getattr(owner, method), name)
                stack.enter_context(patch.object(owner, method, watched))
            thread = threading.Thread(target=action, daemon=True)
            thread.start()
            while not self._sprung():
                assert thread.is_alive(), f"the job ended after {self.begun}"
                time.sleep(0.05)

    def _sprung(self):
        hung = all((self.folder / f"hung {step}").exists() for step in self.during)
        return hung and self.halted >= {*self.before} and self.done >= {*self.after}

    def _watched(self, method, name_of):
        def watched(owner, *arguments):
            name = name_of(owner)
            self.begun.append(name)
            step = name if self.begun.count(name) == 1 else f"{name} {self.begun.count(name)}"
            if step in self.before:
                self.halted.add(step)
                threading.Event().wait()
            if step in self.during:
                rows = to_frame(owner.spark, arguments[0])
                arguments = (_hanging(rows, self.folder / f"hung {step}"), *arguments[1:])
            result = method(owner, *arguments)
            self.done.add(step)
            return result

        return watched


def _hanging(frame, flag):
    """The same rows, and one more task that never ends, once the others have written."""

    def hang(batches):
        if any(batch.num_rows for batch in batches):
            while not any(flag.parent.rglob(f"{flag.name.split()[1]}/**/part-*")):
                time.sleep(0.05)
            flag.touch()
            threading.Event().wait()
        yield from ()

    # Two partitions, since Spark joins a union of single ones into one task.
    return frame.union(frame.sparkSession.range(0, 1, 1, 2).mapInArrow(hang, frame.schema))


def at_pass(number, change):
    """Let `change` replace the function of one pass over the rows."""
    run, passes = CachedBlocks.run, []

    def changed(cached, summarise, merge):
        passes.append(1)
        return run(cached, change(summarise) if len(passes) == number else summarise, merge)

    return patch.object(CachedBlocks, "run", changed)


def killing_its_executor(flag):
    """The first task to get here kills the JVM above it, with its rows half read."""

    def change(summarise):
        def fatal(items):
            summary = summarise(items)
            try:
                flag.touch(exist_ok=False)
            except FileExistsError:
                return summary
            jvm = next(p for p in psutil.Process().parents() if p.name() == "java")
            assert any("CoarseGrainedExecutorBackend" in word for word in jvm.cmdline())
            jvm.kill()
            os._exit(1)

        return fatal

    return change
