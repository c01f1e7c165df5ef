"""The wheel, a git URL, the tarball and the .deb, each installed away from the checkout."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

from commands import run
from installed import build_samples, sample_answers, succeed

pytestmark = pytest.mark.packages

REPOSITORY = Path(__file__).resolve().parents[2]
CLEAN = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PACELINE_BUILD_DIR")}


def built(pattern):
    found = list((REPOSITORY / "dist").glob(pattern))
    assert len(found) == 1, f"dist/{pattern} matches {found}: run `make test-packages`"
    return found[0]


def install(requirement, folder, python=sys.executable, **variables):
    """Returns the `bin` of a new environment that has only the requirement."""
    succeed(python, "-m", "venv", folder)
    pip = [folder / "bin" / "python", "-m", "pip"]
    succeed(*pip, "install", requirement, env=CLEAN | variables, cwd=folder, timeout=1800)
    names = {line.split("==")[0] for line in succeed(*pip, "list", "--format=freeze").split()}
    assert names - {"pip", "setuptools"} == {"paceline"}
    return folder / "bin"


def assert_python_samples_work(programs, model):
    for prompt in ("The quick brown", ""):
        for name, wanted in sample_answers(programs / "paceline", model, prompt).items():
            script = shutil.copy(REPOSITORY / "samples" / "python" / f"{name}.py", programs.parent)
            assert succeed(programs / "python", script, model, prompt, env=CLEAN) == wanted


@pytest.fixture
def wheel_bin(tmp_path):
    return install(built("*manylinux*.whl"), tmp_path / "an environment")


def test_the_wheel_works_alone(wheel_bin, tiny_llama, tmp_path):
    assert_python_samples_work(wheel_bin, tiny_llama)
    (package,) = wheel_bin.parent.glob("lib/*/site-packages/paceline")
    assert {"py.typed", "_native.pyi"} <= {path.name for path in package.iterdir()}

    system = ("libc.", "libm.", "libstdc++.", "libgcc_s.", "libz.", "libresolv.")
    for binary in (*package.glob("_native.*.so"), package / "_binaries" / "paceline"):
        for line in succeed("ldd", binary).splitlines():
            if "=>" in line and not line.strip().startswith(system):
                assert "paceline.libs" in line

    without_ray = run(wheel_bin / "python", "-c", "import paceline.ray", env=CLEAN)
    assert "pip install 'ray[data]'" in without_ray.stderr
    without_torch = run(
        wheel_bin / "paceline-train", tiny_llama, "--kind=eagle3", "--minutes=1", "-o", tmp_path
    )
    assert "[train]" in without_torch.stderr
    assert "Traceback" not in without_torch.stderr


def test_the_python_tests_pass_against_the_wheel(wheel_bin, tmp_path):
    (site,) = wheel_bin.parent.glob("lib/*/site-packages")
    (site / "oracles.pth").write_text(sysconfig.get_path("purelib"))
    tests = shutil.copytree(REPOSITORY / "tests" / "python", tmp_path / "copy" / "tests" / "python")
    shutil.copy(REPOSITORY / "bench" / "server_process.py", tests)
    here = {"cwd": tests, "env": CLEAN | {"PACELINE_BUILD_DIR": str(wheel_bin)}}
    python = wheel_bin / "python"
    assert str(site) in succeed(python, "-c", "import paceline; print(paceline.__file__)", **here)
    succeed(python, "-m", "pytest", *tests.glob("test_python_*.py"), **here)
    assert "--kind" in succeed(wheel_bin / "paceline-train", "--help", **here)


def test_pip_installs_the_last_commit_from_a_git_url(tiny_llama, tmp_path):
    # With these, the compiler's calls are as in the checkout's own build, and ccache knows them.
    cached = {"TMPDIR": str(tmp_path), "CCACHE_BASEDIR": str(tmp_path)}
    cached |= {"SKBUILD_BUILD_DIR": "build", "CXX": os.environ.get("CXX", "c++")}
    python = os.environ.get("PACELINE_OTHER_PYTHON", sys.executable)
    programs = install(f"git+{REPOSITORY.as_uri()}", tmp_path / "environment", python, **cached)
    assert_python_samples_work(programs, tiny_llama)


def unpack_tarball(folder):
    succeed("tar", "-xf", built("*.tar.gz"), "-C", folder)
    (prefix,) = folder.iterdir()
    return prefix


def unpack_deb(folder):
    assert "libcurl4" in succeed("dpkg-deb", "--field", built("*.deb"), "Depends")
    succeed("dpkg-deb", "--extract", built("*.deb"), folder)
    return folder / "usr"


@pytest.mark.parametrize("unpack", [unpack_tarball, unpack_deb])
def test_a_package_builds_and_runs_its_samples(unpack, tiny_llama, tmp_path):
    (folder := tmp_path / "with a space").mkdir()
    prefix = unpack(folder)
    samples = build_samples(prefix, tmp_path / "the samples")
    for name, wanted in sample_answers(prefix / "bin" / "paceline", tiny_llama, "").items():
        assert succeed(samples / name, tiny_llama, "") == wanted
