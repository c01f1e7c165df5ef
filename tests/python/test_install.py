"""`cmake --install`, `find_package(paceline)` and the samples work as the manual says."""

import os
import re
import sys
from pathlib import Path

import pytest

from commands import run, run_batch
from installed import SAMPLES, build_samples, cmake, sample_answers

REPOSITORY = Path(__file__).resolve().parents[2]
EXAMPLES = REPOSITORY / "examples"

PRINT_TOKENS = """
#include <paceline/engine.h>
#include <cstdio>
int main(int, char** argv) {
  paceline::Engine engine(argv[1]);
  const paceline::Chat chat{.messages = {{.role = "user", .content = "Hi"}}};
  const auto answer = engine.submit({chat, {.max_tokens = 24, .seed = 7, .temperature = 0.9F}});
  for (const int token : answer.result().choices[0].token_ids) std::printf("%d ", token);
}
"""
PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(tokens LANGUAGES CXX)
find_package(paceline 0.1 REQUIRED)
add_executable(tokens tokens.cpp)
target_link_libraries(tokens PRIVATE paceline::paceline)
"""


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    cmake("--install", build_dir, "--prefix", folder / "installed")
    return (folder / "installed").rename(folder / "moved prefix")


@pytest.fixture(scope="module")
def cpp_samples(prefix):
    return build_samples(prefix, prefix.parent / "the samples")


def test_a_program_on_the_installed_library_gives_the_tokens_of_batch(prefix, tiny_llama, tmp_path):
    (tmp_path / "tokens.cpp").write_text(PRINT_TOKENS)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    build = tmp_path / "build"
    cmake("-S", tmp_path, "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    cmake("--build", build)

    chat = {"messages": [{"role": "user", "content": "Hi"}], "return_token_ids": True}
    chat |= {"max_tokens": 24, "seed": 7, "temperature": 0.9}
    (line,) = run_batch(prefix / "bin" / "paceline", tiny_llama, [chat]).lines
    printed = run(build / "tokens", tiny_llama).stdout
    assert list(map(int, printed.split())) == line["choices"][0]["token_ids"]


@pytest.mark.parametrize("prompt", ["The quick brown", ""])
def test_the_samples_of_both_languages_print_what_batch_gives(
    prefix, cpp_samples, tiny_llama, prompt
):
    scripts = prefix / "share" / "paceline" / "samples" / "python"
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY / "python")}
    for name, wanted in sample_answers(prefix / "bin" / "paceline", tiny_llama, prompt).items():
        for program in ([cpp_samples / name], [sys.executable, scripts / f"{name}.py"]):
            done = run(*program, tiny_llama, prompt, env=environment)
            assert (done.returncode, done.stdout) == (0, wanted), done.stderr


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_explains_a_wrong_call_and_a_bad_model(cpp_samples, name, tmp_path):
    wrong, refused = run(cpp_samples / name), run(cpp_samples / name, tmp_path, "Hi")
    assert (wrong.returncode, refused.returncode) == (2, 1)
    assert f"usage: {name} MODEL PROMPT" in wrong.stderr
    assert str(tmp_path) in refused.stderr


@pytest.mark.may_skip
@pytest.mark.skipif(sys.platform != "linux", reason="reads ELF's dynamic symbols")
def test_the_library_exports_the_public_api_and_nothing_else(prefix, build_dir):
    def symbols(*arguments):
        listing = run("nm", "--demangle", "--defined-only", *arguments).stdout
        return re.findall(r"^\w+ ([A-Z]) (.*)$", listing, re.MULTILINE)

    (library,) = prefix.rglob("libpaceline.so")
    exported = {name for _, name in symbols("--dynamic", library)}
    method = r"paceline::(Engine|Tokenizer|RequestHandle)::[~\w=]+(\[abi:cxx11\])?\("
    defined = symbols(build_dir / "libpaceline_engine.a")
    assert exported == {
        name for kind, name in defined if kind == "T" and re.match(method, name)
    } | {
        "paceline::check_constraint(paceline::Constraint const&)",
        "paceline::to_string(paceline::FinishDetail)",
        "typeinfo for paceline::Error",
        "typeinfo name for paceline::Error",
    }


def test_configuring_names_all_the_packages_that_are_missing(tmp_path):
    flags = ["-DCMAKE_DISABLE_FIND_PACKAGE_fmt=ON", "-DPKG_CONFIG_USE_CMAKE_PREFIX_PATH=OFF"]
    hidden = os.environ | {"PKG_CONFIG_LIBDIR": str(tmp_path), "PKG_CONFIG_PATH": ""}
    done = run("cmake", "-S", REPOSITORY, "-B", tmp_path, "-G", "Ninja", *flags, env=hidden)
    assert done.returncode == 1
    missing = "libfmt-dev libpcre2-dev libutf8proc-dev libhwloc-dev libedit-dev libtomlplusplus-dev"
    assert f"apt-get install {missing}" in " ".join(done.stderr.split())


def test_make_run_prints_each_example_with_its_answer(paceline, tiny_llama, tmp_path):
    requests, answers = EXAMPLES / "requests.jsonl", tmp_path / "the answers"
    done = run(paceline, "batch", tiny_llama, "-i", requests, "-o", answers)
    assert done.returncode == 0, done.stderr
    shown = cmake(f"-DREQUESTS={requests}", f"-DANSWERS={answers}", "-P", EXAMPLES / "show.cmake")
    assert shown.count("\n> ") >= len(requests.read_bytes().splitlines())
    assert "\n> Who wrote Pride and Prejudice?\n" in shown
