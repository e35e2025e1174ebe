"""The command goes through a real shell, and then through the command line's own parser."""

import os
import shlex
import subprocess
from types import SimpleNamespace

import pytest

from nmfspark import cli
from nmfspark.workflows.evaluate_settings import EvaluateSettings
from nmfspark.workflows.settings import TrainSettings
from nmfspark.workflows.train_command import train_command

PLACES = {"input": "/data/it's $HOME/*.csv", "store": "/a store"}


@pytest.fixture
def parsed(monkeypatch):
    """The keywords that the command line would give to a job."""

    def parse(*words):
        given = {}
        jobs = SimpleNamespace(train=given.update, evaluate=given.update)
        monkeypatch.setattr(cli, "import_module", lambda name: jobs)
        cli.main(words)
        return given

    return parse


def pasted(command, folder, **variables):
    shim = """nmfspark() { printf '%s\\0' "$@"; cat > config.yaml; }\n"""
    printed = subprocess.check_output(
        ["sh", "-c", shim + command], cwd=folder, env=os.environ | variables, input="", text=True
    )
    return printed.replace("/dev/stdin", str(folder / "config.yaml")).split("\0")[:-1]


@pytest.mark.parametrize(
    "given",
    [
        {"where": "plan = 'a b' AND `x y` > 1 -- $(echo no)!", "label": "-y", "weight": "=w"},
        {"id": ["a,b", " c"], "separator": "\t", "where": "x\nEND\n", "exclude": ["é*", "$x;"]},
        {"long": "user,film,stars", "absent": "missing", "seed": 3, "header_row": 0},
        {"methods": "cca", "options": {"against": ["a,b", "c"]}},
        {"methods": "deep-semi-nmf,pca", "options": {"widths": [[8, 4], [6]]}},
        {"protocol": "thesis", "options": {"tol": [1e-7, 1], "sample_size": None}},
    ],
)
def test_the_shell_gives_train_exactly_the_winners_settings(parsed, tmp_path, given):
    settings = EvaluateSettings.of(PLACES | given)
    name = next(iter(settings.variants))
    wanted = settings.train_settings(name, 3)
    found = parsed(*pasted(train_command(wanted), tmp_path))
    assert TrainSettings.of(found | {"options": {}}) == TrainSettings.of(wanted | {"options": {}})
    assert TrainSettings.of(found).fit_settings().method == settings.fit_settings(name).method


def test_a_group_is_no_feature_and_no_id():
    settings = EvaluateSettings.of(PLACES | {"id": "Patient", "group": "patient"})
    wanted = settings.train_settings("pca", 2)
    assert (wanted.get("id"), wanted["exclude"], wanted["scale"]) == (None, ("patient",), "auto")


def test_credentials_are_left_out_and_a_filter_with_one_is_asked_for(parsed, tmp_path):
    given = {"input": "s3a://me:hunter2@bucket/t", "store": "s3a://me:hunter2@bucket/s"}
    wanted = EvaluateSettings.of(given | {"where": "token != 'hunter2'"}).train_settings("pca", 2)
    command = train_command(wanted)
    assert "hunter2" not in command and "--input s3a://bucket/t" in command
    assert parsed(*pasted(command, tmp_path, WHERE="a = 'b'"))["where"] == "a = 'b'"
    with pytest.raises(subprocess.CalledProcessError):
        pasted(command, tmp_path, WHERE="")
    del wanted["input"]
    assert train_command(wanted) == (
        "nmfspark.train(df, store='s3a://bucket/s', method='pca', k=2, scale='auto', where=WHERE)"
    )


@pytest.mark.parametrize(
    "options", [["supervision=0,1"], ["supervision=0", "n2mfn2.tol=0.1", "supervision=1.0"]]
)
def test_scales_and_options_are_compared_for_each_method_that_has_them(parsed, options):
    flags = shlex.split("--input t --store s --label y --methods n2mfn2,pca --scale auto,robust")
    given = parsed("evaluate", *flags, *(f"--option={option}" for option in options))
    assert list(EvaluateSettings.of(given).variants) == [
        *(f"n2mfn2 scale={s} supervision={n}" for s in ("auto", "robust") for n in (0, 1)),
        "pca scale=auto",
        "pca scale=robust",
    ]
