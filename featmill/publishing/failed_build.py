"""Keeps the report and the rejects of a build that its data has failed, in a hidden folder of the output.

They are no data set, and no wildcard matches them. The next build that fails on its data, or publishes, removes them.
"""

import io
from collections.abc import Callable, Mapping

from featmill.errors import DataError
from featmill.manifest.contents import SPEC, Manifest, manifest_bytes
from featmill.manifest.versions import versions
from featmill.staging.job import Job
from featmill.storage.files import FILES
from featmill.storage.store import STAGING_PREFIX

FAILED = f"{STAGING_PREFIX}failed"
_REPORT = "report.html"
# One worker copies them, and with a wrong type every row of the input is a reject.
_MOST_REJECT_BYTES = 256_000_000

# Each file's content by its name, made only when it is needed.
Contents = Mapping[str, Callable[[], bytes]]


def keep_failure(job: Job, message: str, facts: Manifest, contents: Contents) -> str:
    """Writes the files, and `facts` as `failure.json`. Returns the message with a last line on where they are."""
    folder = f"{job.output}/{FAILED}"
    rejects = [name for name in contents if name.startswith("rejects/")]
    others = {name: content for name, content in contents.items() if not name.startswith("rejects/")}
    others[SPEC] = lambda: job.plan.spec.to_yaml().encode()
    others["failure.json"] = lambda: manifest_bytes({"error": message} | facts)
    try:
        FILES.delete_folder(folder)
        for name, content in others.items():
            _write(job, f"{folder}/{name}", content())
        size, kept = 0, 0
        while kept < len(rejects) and size < _MOST_REJECT_BYTES:
            size += _write(job, f"{folder}/{rejects[kept]}", contents[rejects[kept]]())
            kept += 1
    except DataError as error:
        return f"{message}\nThe report and the rejects could not be kept. {error}"
    places = [f"Report: {folder}/{_REPORT}" if _REPORT in contents else f"Figures: {folder}/failure.json"]
    if rejects:
        places.append(f"{'Rejects' if kept == len(rejects) else 'The first rejects'}: {folder}/rejects/")
    return "\n".join([message, *places])


def keep_early_failure(job: Job, message: str, facts: Manifest, rejects: Contents) -> str:
    """`keep_failure` for a build that has only read its rows. Its report has where they went, and the rejects."""
    if not job.tuning.statistics:  # A public stage, whose folder is temporary or holds only shards.
        return message
    from featmill.report.page import render

    def report() -> bytes:
        empty: Manifest = {section: {} for section in ("splits", "fitted", "vocabularies")}
        shown = empty | facts | {"files": list(rejects), "versions": versions()}
        return render(job.plan, shown, {}, {}, [], lambda name: io.BytesIO(rejects[name]()), message)

    return keep_failure(job, message, facts, {**rejects, _REPORT: report} if job.plan.spec.output.report else rejects)


def _write(job: Job, path: str, content: bytes) -> int:
    with job.switch.writing(), FILES.create(path) as file:
        file.write(content)
    return len(content)
