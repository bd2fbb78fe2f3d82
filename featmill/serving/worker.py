"""The program of the export's process: a pickled request on standard input, and its answer on standard output."""

import gc
import os
import shutil
import tempfile
import traceback

from featmill.errors import FeatmillError
from featmill.runtime.child_process import Parent
from featmill.runtime.startup import keep_pandas_from_arrow, without

# TensorFlow imports these if it can, which takes seconds.
_UNUSED = ("pandas", "keras.src", "tf_keras.src", "scipy", "h5py", "jax", "googleapiclient")


def main() -> None:
    scratch = tempfile.mkdtemp(prefix="featmill-export-")
    parent = Parent(lambda: shutil.rmtree(scratch, ignore_errors=True))
    try:
        gc.disable()  # Nearly all that this short process makes lives to its end.
        os.environ |= {"CUDA_VISIBLE_DEVICES": "-1", "TF_CPP_MIN_LOG_LEVEL": "2"}
        with without(*_UNUSED):
            import tensorflow  # noqa: F401
        keep_pandas_from_arrow()
        from featmill.serving.export import export

        try:
            answer: object = export(parent.receive(), scratch)
        except FeatmillError as error:
            answer = error
        parent.send(answer)
    except BaseException:
        traceback.print_exc()
        parent.leave(1)
    parent.leave(0)


if __name__ == "__main__":
    main()
