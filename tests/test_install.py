"""miaudit as an installed program, outside a checkout."""

import json
import shutil
import subprocess
import sys
import zipfile

import pytest
import yaml
from helpers import ROOT, tiny

from miaudit import errors
from miaudit.cli.main import main

MAKE_A_MODEL = """
import skops.io
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
frame = load_digits(as_frame=True).frame.sample(frac=1, random_state=0)
frame[:900].to_csv("a.csv"), frame[900:].to_csv("b.csv")
model = RandomForestClassifier(20).fit(frame.iloc[:900, :-1], frame["target"][:900])
skops.io.dump(model, "m.skops")
"""


def call(folder, *command, status=0):
    done = subprocess.run(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert done.returncode == status, done.stdout
    return done.stdout


def study_runs(folder, *miaudit):
    call(folder, *miaudit, "init", "my studies")
    config = folder / "my studies/config.yaml"
    config.write_text(yaml.safe_dump(tiny(attacks=["loss"])))
    assert "Kept your" in call(folder, *miaudit, "init", "my studies")
    call(config.parent, *miaudit, "run")
    assert (config.parent / "results/report.html").exists()
    assert (
        (config.parent / "results/metrics.csv").read_text().splitlines()[1].startswith("s,digits")
    )


def test_init_and_run(tmp_path):
    study_runs(tmp_path, sys.executable, "-m", "miaudit")


def test_a_folder_from_an_earlier_init_plans_every_output(tmp_path):
    """These are the files of 0.2.0, which an upgrade leaves as they are."""
    (tmp_path / "Snakefile").write_text(
        "from miaudit.cli.project import workflow_folder\n"
        'include: str(workflow_folder() / "Snakefile")\n'
    )
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(tiny()))
    (tmp_path / "profiles/default").mkdir(parents=True)
    (tmp_path / "profiles/default/config.yaml").write_text(
        "cores: all\nignore-incomplete: true\nnolock: true\n"
        "rerun-triggers: [mtime, params, input]\n"
    )
    assert "output: results/report.html" in call(tmp_path, sys.executable, "-m", "snakemake", "-n")


def test_run_takes_another_folders_config_or_the_installed_one(tmp_path):
    assert main(["init", str(tmp_path / "own")]) == 0
    (tmp_path / "own/config.yaml").write_text(yaml.safe_dump(tiny()))
    plan = sys.executable, "-m", "miaudit", "run", "data", "--dry-run"
    assert "mnist5k" in call(tmp_path, *plan)
    assert "mnist5k" not in call(tmp_path, *plan, "-d", "own")


def test_help_imports_no_library():
    code = "from miaudit.cli.main import main; import sys; print(*sys.modules)"
    assert not {"numpy", "pydantic", "torch"} & set(call(ROOT, sys.executable, "-c", code).split())


@pytest.mark.parametrize(
    ("extra", "package"),
    [("text", "transformers"), ("onnx", "onnxruntime"), ("boosting", "lightgbm"), ("dp", "opacus")],
)
def test_a_missing_extra_gets_the_command_that_installs_it(extra, package):
    with pytest.raises(errors.AuditError, match=f"-m pip install .*'{package}<") as caught:
        errors.require_extra("not_installed", extra)
    assert "torch" not in str(caught.value)


def test_the_cpu_build_is_installed_before_anything_can_ask_for_cuda():
    steps = call(
        ROOT, "make", "--dry-run", "--always-make", "install", "TORCH=cpu", "CPU_INDEX=here"
    )
    assert 0 < steps.index("--index-url here torch torchvision") < steps.index("--editable")


@pytest.mark.slow
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_a_new_environment(tmp_path, way):
    source = f"git+{ROOT.as_uri()}"
    if way == "wheel":
        call(ROOT, sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ".")
        (source,) = tmp_path.glob("*.whl")
        assert "miaudit/bundled/profiles/slurm/config.yaml" in zipfile.ZipFile(source).namelist()
    call(tmp_path, sys.executable, "-m", "venv", "env")
    python, miaudit = tmp_path / "env/bin/python", tmp_path / "env/bin/miaudit"
    try:
        call(
            tmp_path, python, "-m", "pip", "install", "--constraint", ROOT / "envs/pins.txt", source
        )
        study_runs(tmp_path, miaudit)
        call(tmp_path, python, "-c", MAKE_A_MODEL)
        files = ["--members", "a.csv", "--nonmembers", "b.csv", "--label", "target"]
        call(tmp_path, miaudit, "audit", "--model", "m.skops", *files)
        assert json.loads((tmp_path / "audit/summary.json").read_text())["verdict"] == "leak"
        for name, package in (("m.onnx", "onnxruntime"), ("m.json", "xgboost")):
            (tmp_path / name).write_text("{}")
            assert (
                package
                in call(tmp_path, miaudit, "audit", "--model", name, *files, status=2).partition(
                    "pip install"
                )[2]
            )
        for overlay, package in (("location-dp", "opacus"), ("cb", "transformers")):
            output = call(
                tmp_path / "my studies",
                miaudit,
                "run",
                "--configfile",
                ROOT / "config.yaml",
                f"configs/{overlay}.yaml",
                status=1,
            )
            assert package in output.partition("pip install")[2]
    finally:
        shutil.rmtree(tmp_path / "env")  # gigabytes
