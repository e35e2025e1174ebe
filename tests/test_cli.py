import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from nmfspark.cli import main
from nmfspark.workflows.identity import settings_text
from nmfspark.workflows.settings import TrainSettings, TransformSettings

CONF = Path(__file__).parents[1] / "conf"
PLACE = ["--input", "t.csv", "--store", "s"]
WITHOUT_SPARK = "import sys; sys.modules['pyspark'] = None\n"


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["trian"], "Did you mean 'train'"),
        (["train", "--input", "t.csv"], "--store is required"),
        (["train", "--store", "s"], "--input is required"),
        (["train", *PLACE, "--fetures", "a"], "Did you mean '--features'"),
        (["train", *PLACE, "--features", "a", "b"], "commas"),
        (["train", *PLACE, "--k", "many"], "--k must be a whole number"),
        (["train", *PLACE, "--method", "n2mfn"], "Did you mean 'n2mfn2'"),
        (["train", *PLACE, "--option", "recipe=papr"], "Did you mean 'paper'"),
        (["train", *PLACE, "--option", "pca.tol_=1"], "Unknown pca option"),
        (["train", *PLACE, "--option", "tol"], "NAME=VALUE"),
        (["train", *PLACE, "--output", "o"], "--output needs --id"),
        (["train", *PLACE, "--method", "lda"], "--label"),
        (["train", *PLACE, "--long", "a,b"], "ROW,FEATURE,VALUE"),
        (["train", *PLACE, "--run-id", "it's"], "--run-id"),
        (["train", "--config", "absent.yaml"], "Cannot read --config"),
        (["train", *PLACE, "--reasons", "3"], "--reasons needs --output"),
        (["name", "--store", "s"], "NUMBER=NAME"),
        (["name", "--store", "s", "big=3"], "'big' is not a factor's number"),
        (["prune", "--store", "s"], "--keep is required"),
    ],
)
def test_bad_flags_give_one_line_and_start_no_spark(argv, message, capsys, monkeypatch):
    monkeypatch.setattr("nmfspark.cli.import_module", lambda name: pytest.fail(f"loaded {name}"))
    with pytest.raises(SystemExit) as exit_:
        main(argv)
    (line,) = capsys.readouterr().err.splitlines()
    assert exit_.value.code == 2 and message in line


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda n: n.name)
def test_a_signal_lets_the_job_clean_up_and_gives_one_line(number, capsys, monkeypatch):
    def job(argv):
        try:
            signal.raise_signal(number)
        finally:
            print("cleaned up")
            raise ConnectionError("as from an interrupted call to the JVM")

    before = signal.getsignal(number)
    monkeypatch.setattr("nmfspark.cli._run", job)
    with pytest.raises(SystemExit) as exit_:
        main([])
    assert capsys.readouterr() == ("cleaned up\n", f"nmfspark: Stopped by {number.name}.\n")
    assert (exit_.value.code, signal.getsignal(number)) == (128 + number, before)


def test_flags_override_the_config(monkeypatch):
    seen = {}
    monkeypatch.setattr("nmfspark.workflows.train.train", lambda **settings: seen.update(settings))
    main(["train", "--config", str(CONF / "demo.yaml"), "--k", "2", "--option", "tol=1e-3"])
    settings = TrainSettings.of(seen)
    method = settings.fit_settings().method
    assert (settings.k, settings.label, method.sample_size, method.tol) == (
        2,
        "diagnosis",
        200,
        1e-3,
    )


@pytest.mark.parametrize(
    ("name", "kind"), [("train", TrainSettings), ("transform", TransformSettings)]
)
def test_the_example_configs_are_valid(name, kind):
    assert kind.of(yaml.safe_load((CONF / f"{name}.yaml").read_text())).where == "is_active"


def test_recorded_settings_hold_no_credentials():
    settings = TrainSettings.of({"input": "s3a://key:hunter2@bucket/t", "store": "s"})
    assert "hunter2" not in settings_text(settings) and "bucket/t" in settings_text(settings)


def test_help_lists_methods_and_their_options(capsys):
    main(["methods", "n2mfn2"])
    assert "sample_size" in capsys.readouterr().out


def test_without_pyspark_estimators_work_and_jobs_name_the_extra():
    script = WITHOUT_SPARK + (
        "from nmfspark.methods import N2MFN2\n"
        "print(N2MFN2(1).fit_transform([[1, 2], [3, 5], [0, 1]]).shape)\n"
        "from nmfspark.cli import main\n"
        f"main({['train', *PLACE]})"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout.strip(), done.returncode) == ("(3, 1)", 2)
    assert ".[spark]" in done.stderr
