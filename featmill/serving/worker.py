"""The program of the export's process: a pickled request on standard input, and its answer on standard output."""

import contextlib
import gc
import os
import pickle
import queue
import shutil
import sys
import tempfile
import threading
import traceback
from typing import NoReturn

from featmill.errors import FeatmillError


class _Without:
    """An import hook that hides packages. TensorFlow and Arrow import these if they can, which takes seconds."""

    hidden = {"pandas", "keras.src", "tf_keras.src", "scipy", "h5py", "jax", "googleapiclient"}

    def find_spec(self, name: str, *_: object) -> None:
        if name in self.hidden:
            raise ModuleNotFoundError(f"The export needs no {name}.", name=name)


def _import_tensorflow() -> None:
    os.environ |= {"CUDA_VISIBLE_DEVICES": "-1", "TF_CPP_MIN_LOG_LEVEL": "2"}
    sys.meta_path.insert(0, hook := _Without())
    import tensorflow  # noqa: F401

    hook.hidden = {"pandas"}  # tensorflow-text does need Keras.


def _leave(scratch: str, status: int) -> NoReturn:
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(status)


def _listen(requests: "queue.SimpleQueue[bytes]", scratch: str) -> None:
    """Runs from the start, so that the build never waits to send, and its end is noticed at any time."""
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        requests.put(pickle.load(sys.stdin.buffer))
        sys.stdin.buffer.read()
    _leave(scratch, 0)


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    scratch = tempfile.mkdtemp(prefix="featmill-export-")
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, scratch), daemon=True).start()
    try:
        gc.disable()  # Nearly all that this short process makes lives to its end.
        _import_tensorflow()
        from featmill.serving.export import export

        try:
            answer: object = export(pickle.loads(requests.get()), scratch)
        except FeatmillError as error:
            answer = error
        pickle.dump(answer, answers)
        answers.flush()
    except BaseException:
        traceback.print_exc()
        _leave(scratch, 1)
    _leave(scratch, 0)


if __name__ == "__main__":
    main()
