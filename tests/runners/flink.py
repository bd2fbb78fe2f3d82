"""Runs a build on Flink. A test that uses this is marked `services`; `scripts/setup_flink` prepares the machine."""

import pytest
import requests

from featmill import Spec
from tests.runners.commands import building, spec_file


def require_jar():
    """Or the build would try to download it."""
    from featmill.pipelines.runners.flink.jar import cached_jar, published_url

    if not cached_jar(published_url("1.20")).exists():
        pytest.fail("Beam's job server is not in the cache. Run scripts/setup_flink.")


def build_on_flink(spec, output, workers=2, beam_args=(), **tuning):
    """`tests.building.build` on embedded Flink, or on the cluster that `beam_args` names.

    As there, the serving graph and the report are left out unless the spec itself asks for them.
    """
    from featmill.pipelines.run import prepare_for, run_job
    from featmill.pipelines.runners.config import choose_runner
    from featmill.staging.job import Tuning

    require_jar()
    spec = Spec.load(spec)
    unasked = dict.fromkeys({"serving", "report"} - spec.output.model_fields_set, False)
    spec = spec.model_copy(update={"output": spec.output.model_copy(update=unasked)})
    runner = choose_runner("flink", workers, beam_args)
    return run_job(prepare_for(runner, spec, output, False, Tuning(**tuning)), runner)


def contents(data):
    """The hash of every shard and vocabulary, the fitted values and the counts: all that no runner may change."""
    manifest = data.manifest
    vocabularies = {name: facts["sha256"] for name, facts in manifest["files"].items() if name.startswith("vocab/")}
    return {section: manifest[section] for section in ("splits", "rows", "fitted", "warnings")} | vocabularies


def ask(cluster, path):
    return requests.get(f"{cluster.url}/{path}", timeout=60).json()


def latest_job(cluster):
    job = max(ask(cluster, "jobs/overview")["jobs"], key=lambda job: job["start-time"])
    return job | {"failures": len(ask(cluster, f"jobs/{job['jid']}/exceptions")["exceptionHistory"]["entries"])}


def building_on(cluster, spec, folder):
    return building(spec_file(folder, spec), folder / "out", "--runner", "flink", "--workers", 2, *cluster.flags)
