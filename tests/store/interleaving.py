"""Runs writers one store call at a time, so that a test chooses how they interleave."""

import threading
import time

from personrec.store.blobs import Blob

_current = threading.local()


class Killed(BaseException):
    pass


class Process:
    """Does `work` on a thread of its own, which waits before each call to a `Stepped` object."""

    def __init__(self, work):
        self.done, self._error, self._killed = False, None, False
        self._resumed, self._paused = threading.Semaphore(0), threading.Semaphore(0)
        threading.Thread(target=self._run, args=[work], daemon=True).start()
        self._wait()

    def step(self, calls=1):
        for _ in range(calls):
            if self.done:
                return
            self._resumed.release()
            self._wait()

    def finish(self):
        self.step(10_000)
        assert self.done

    def kill(self):
        self._killed = True
        self.finish()

    def pause(self):
        self._paused.release()
        self._resumed.acquire()
        if self._killed:
            raise Killed

    def _wait(self):
        assert self._paused.acquire(timeout=120)
        if self._error:
            raise self._error

    def _run(self, work):
        _current.process = self
        try:
            work()
        except Killed:
            pass
        except BaseException as error:
            self._error = error
        self.done = True
        self._paused.release()


class Stepped:
    """Each method call of the wrapped object is one step of the calling `Process`."""

    def __init__(self, wrapped):
        self._wrapped = wrapped

    def __getattr__(self, name):
        if process := getattr(_current, "process", None):
            process.pause()
        return getattr(self._wrapped, name)


class MemoryBlobs:
    """Thousands of schedules would take minutes on a disk that syncs."""

    def __init__(self):
        self.files = {}

    def create(self, path, content):
        absent = path not in self.files
        self.files.setdefault(path, content)
        return absent

    def put(self, path, content):
        self.files[path] = content

    def get(self, path):
        return self.files.get(path)

    def list(self, folder):
        below = (path for path in self.files if path.startswith(f"{folder}/"))
        return [Blob(path[len(folder) + 1 :], len(self.files[path]), time.time()) for path in below]

    def folders(self, folder):
        return sorted({blob.name.partition("/")[0] for blob in self.list(folder)})

    def delete(self, paths):
        for path in paths:
            self.files.pop(path, None)
