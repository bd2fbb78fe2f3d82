"""No test here reaches Google: a job goes to a mock, and only Beam's dry run is ever shown a gs:// path."""

import json
import random
import signal
import zipfile

import pytest

import featmill
from featmill import Spec, SpecError
from featmill.pipelines.runners import dataflow_job
from featmill.pipelines.runners.config import choose_runner
from featmill.staging.job import Job
from tests.building import PENGUINS, build, command, write
from tests.runners.commands import WITHOUT_TENSORFLOW, building, spec_file, wait_for
from tests.runners.dataflow_mock import JOB_ID
from tests.runners.flink import contents

pytestmark = pytest.mark.usefixtures("only_loopback")
CLOUD = ["--project=my-project", "--region=europe-west4", "--temp_location=gs://my-bucket/temp", "--no_auth"]
IMAGE = "--sdk_container_image=featmill:1"
LINK = f"https://console.cloud.google.com/dataflow/jobs/europe-west4/{JOB_ID}?project=my-project"


@pytest.fixture
def penguins(tmp_path):
    return spec_file(tmp_path, Spec.load(PENGUINS).to_dict() | WITHOUT_TENSORFLOW)


def run(service, spec, output, *flags):
    return command("build", spec, "-o", output, "--runner", "dataflow", *service.flags, *flags)


def cloud_job(features, files="gs://my-bucket/raw/*.csv"):
    spec = Spec.load({"input": {"files": files}, "features": features})
    return Job(json.dumps(spec.to_dict()), "gs://my-bucket/out")


def test_the_request_and_the_graph_that_it_stages(service, penguins, tmp_path):
    flags = "--workers", 200, "--labels=team=ranking", "--disk_size_gb", 80, "--job_name=nightly"
    planned = run(service, penguins, tmp_path / "out", *flags, "--dry-run")
    assert (service.body, list(service.folder.iterdir()), (tmp_path / "out").exists()) == (None, [], False)

    done = run(service, penguins, tmp_path / "out", *flags)
    assert done.exit_code == 0, done.output
    assert LINK in done.stderr
    assert contents(featmill.open(tmp_path / "out")) == contents(build(penguins, tmp_path / "here"))

    assert service.path == "/v1b3/projects/my-project/locations/europe-west4/jobs"
    request, (pool,) = service.request, service.request["environment"]["workerPools"]
    assert (request["name"], request["labels"]) == ("nightly", {"tool": "featmill", "team": "ranking"})
    assert (pool["machineType"], pool["diskSizeGb"]) == ("n2-highmem-4", 80)
    assert pool["autoscalingSettings"]["maxNumWorkers"] == 200
    (wheel,) = [one["location"] for one in pool["packages"] if one["name"].endswith(".whl")]
    assert "featmill/staging/job.py" in zipfile.ZipFile(wheel).namelist()
    assert len(service.body) < 100_000  # Dataflow takes a request of 20 MB, and a graph of 10 MB.
    assert service.graph().ByteSize() < 1_000_000

    shown = json.loads(planned.stdout[planned.stdout.index("\n{") :])
    (shown_pool,) = shown["environment"]["workerPools"]
    assert shown_pool.keys() == pool.keys()
    assert all(shown_pool[key] == pool[key] for key in ("packages", "machineType", "workerHarnessContainerImage"))
    assert shown["labels"] == request["labels"]


def test_a_workers_mistake_reads_as_it_does_locally(service, bad_rows, tmp_path):
    spec = spec_file(tmp_path, bad_rows)
    here, there = command("build", spec, "-o", tmp_path / "out"), run(service, spec, tmp_path / "out", IMAGE)
    assert here.exit_code == there.exit_code == 1
    assert "zwölf" in here.stderr
    assert there.stderr.partition("Error: ")[2] == here.stderr.partition("Error: ")[2]
    assert not (tmp_path / "out/manifest.json").exists()


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("refuse", "has not been used in this project"),
        ("Quota CPUS exceeded.", f"CPUS exceeded.\nThe details are in {LINK}"),
    ],
)
def test_a_failure_of_the_service(service, penguins, tmp_path, ending, expected):
    service.ending = ending
    done = run(service, penguins, tmp_path / "out", IMAGE)
    assert done.exit_code == 1
    assert expected in done.stderr


def test_ctrl_c_cancels_the_job(service, penguins, tmp_path):
    service.ending = "running"
    with building(penguins, tmp_path / "out", "--runner=dataflow", IMAGE, *service.flags) as process:
        wait_for(service.polled.is_set, process)
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate()
    assert (process.returncode, service.state) == (130, "JOB_STATE_CANCELLED"), errors
    assert "Traceback" not in errors
    assert not (tmp_path / "out").exists()


def test_a_job_that_cant_be_followed_keeps_its_staged_files(service, penguins, tmp_path, monkeypatch):
    monkeypatch.setattr(dataflow_job, "pause", lambda seconds: None)
    monkeypatch.setattr(dataflow_job, "_MOST_SECONDS_REFUSED", 1)
    service.refusals["poll"] = 1_000
    done = run(service, penguins, tmp_path / "out", IMAGE)
    assert (done.exit_code, service.state) == (1, "JOB_STATE_PENDING")
    assert f"may yet publish, so its staged files stay. Follow it or cancel it at {LINK}" in done.stderr
    assert [path for path in (tmp_path / "out").glob(".featmill-*/**/*") if path.is_file()]


def test_a_dry_run_with_a_preprocessing_fn_makes_no_folder(service, tmp_path):
    function = write(tmp_path / "f.py", "def preprocessing_fn(inputs):\n    return {'y': inputs['x'] + 1}\n")
    rows = write(tmp_path / "in.csv", "x\n1\n2\n")
    spec = {"input": {"files": str(rows)}, "features": {"x": {"type": "float"}}}
    spec["preprocessing_fn"] = f"{function}:preprocessing_fn"
    done = run(service, spec_file(tmp_path, spec), tmp_path / "out", IMAGE, "--dry-run")
    assert done.exit_code == 0, done.output
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("flags", "warns"), [(["--no_use_public_ips"], True), (["--no_use_public_ips", IMAGE], False), ([], False)]
)
def test_private_workers_with_no_image_draw_a_warning(flags, warns, capsys):
    choose_runner("dataflow", None, [*CLOUD, *flags])
    assert ("can't install featmill's requirements" in capsys.readouterr().err) == warns


def test_a_request_for_the_cloud_with_an_image():
    runner = choose_runner("dataflow", None, [*CLOUD, IMAGE, "--no_use_public_ips", "--s3_secret_access_key=hush"])
    job = cloud_job({"n": {"type": "int"}})
    text = runner.describe(job)
    environment = json.loads(text.partition("\n")[2])["environment"]
    (pool,) = environment["workerPools"]
    assert environment["tempStoragePrefix"].startswith("storage.googleapis.com/my-bucket/temp/featmill-")
    assert (pool["workerHarnessContainerImage"], pool["ipConfiguration"]) == ("featmill:1", "WORKER_IP_PRIVATE")
    assert "packages" not in pool
    assert "hush" not in text


def test_the_graph_grows_with_neither_features_nor_files():
    runner, rng = choose_runner("dataflow", None, [*CLOUD, IMAGE]), random.Random(0)

    def graph_bytes(features, files):
        names = [rng.randbytes(8).hex() for _ in range(features)]
        declared = {name: {"type": "float", "steps": [{"fill": {"with": "mean"}}, "zscore"]} for name in names}
        return runner.request(cloud_job(declared, [f"gs://b/{rng.randbytes(8).hex()}.csv" for _ in range(files)]))[1]

    small, large = graph_bytes(2, 1), graph_bytes(2_000, 100_000)
    assert large < 1.01 * small < 1_000_000


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--project=p"], "Dataflow needs --region, --temp_location"),
        ([*CLOUD, "--temp_location=/tmp/x"], "--temp_location is '/tmp/x', but Dataflow needs gs://"),
        ([*CLOUD, "--staging_location=gs://my-bucket"], "--staging_location is 'gs://my-bucket', but"),
        ([*CLOUD, "--labels=Team=x"], "refuses the label 'Team=x'"),
        ([*CLOUD, f"--labels=a={'x' * 64}"], "refuses the label"),
        ([*CLOUD, *(f"--labels=k{index}=v" for index in range(64))], "65 labels, and Dataflow takes 64"),
        ([*CLOUD, "--max_num_workers=4001"], "at most 4,000 workers"),
    ],
)
def test_settings_that_the_service_would_refuse(flags, expected):
    with pytest.raises(SpecError, match=expected):
        choose_runner("dataflow", None, flags)


def test_a_name_that_beam_refuses():
    with pytest.raises(SpecError, match=r"Invalid job_name \(My_Job\)"):
        choose_runner("dataflow", None, [*CLOUD, IMAGE, "--job_name=My_Job"]).request(cloud_job({"n": {"type": "int"}}))


@pytest.mark.parametrize(
    ("files", "step", "output", "expected"),
    [
        ("/data/raw/*.csv", "vocabulary", "gs://b/out", "^/data/raw/ is on this machine.* Copy it to gs://"),
        ("gs://b/*.csv", {"vocabulary": {"file": "/data/v.txt"}}, "gs://b/out", "^/data/v.txt is on this machine"),
        ("gs://b/*.csv", "vocabulary", "/data/out", "^The output /data/out is on this machine.* Use -o gs://"),
    ],
)
def test_a_local_path_is_refused(files, step, output, expected):
    spec = Spec.load({"input": {"files": files}, "features": {"a": {"type": "string", "steps": [step]}}})
    with pytest.raises(SpecError, match=expected):
        choose_runner("dataflow", None, CLOUD).check_paths(spec, output)
