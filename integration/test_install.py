"""Installed outside the checkout, the commands start a sandbox and tune a job."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from integration.conftest import User

CHECKOUT = Path(__file__).parents[1]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_tunes_a_job(source, tmp_path):
    package = f"git+{CHECKOUT.as_uri()}"
    if source == "wheel":
        subprocess.run(
            [sys.executable, "-m", "build", "--wheel", "-o", tmp_path, CHECKOUT], check=True, capture_output=True
        )
        (package,) = tmp_path.glob("*.whl")
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([tmp_path / "venv/bin/pip", "install", "--quiet", package], check=True)

    user, home = User(tmp_path, tmp_path / "venv/bin"), tmp_path / "sandbox"
    sandbox = user.json("sandbox", "up", "--dir", home)
    try:
        shutil.copy(sandbox["examples_jar"], tmp_path)
        teragen = [home / "bin/hadoop", "jar", "examples.jar", "teragen", "-Ddfs.blocksize=4m", "200000", "/rows"]
        subprocess.run(teragen, check=True, capture_output=True, cwd=tmp_path, env={})
        user.run("probe", "--conf", sandbox["conf"], program="troika-agent")
        command = "hadoop jar examples.jar terasort {settings} /rows {output}"
        user.write_job(command, files=["examples.jar"], objective="cost", max_runs=6)
        result = user.json("tune", "job")
    finally:
        user.run("sandbox", "down", "--dir", home)
    assert [trial["outcome"] for trial in result["trials"]] == ["succeeded"] * 6
    assert result["gain"]["ratio"] > 1.15
