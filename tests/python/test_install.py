"""`cmake --install`, `find_package(paceline)` and the examples work as the manual says."""

from pathlib import Path

from commands import run, run_batch

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def cmake(*arguments):
    done = run("cmake", *arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_program_built_on_the_installed_library_answers_as_the_command_does(
    build_dir, tiny_llama, tmp_path
):
    cmake("--install", build_dir, "--prefix", tmp_path / "installed")
    prefix = (tmp_path / "installed").rename(tmp_path / "moved prefix")
    build = tmp_path / "build"
    cmake("-S", EXAMPLES / "library", "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    cmake("--build", build)

    chat = {"messages": [{"role": "user", "content": "Hi"}], "temperature": 0, "max_tokens": 64}
    (line,) = run_batch(prefix / "bin" / "paceline", tiny_llama, [chat]).lines
    assert run(build / "ask", tiny_llama, "Hi").stdout == line["choices"][0]["message"]["content"]

    refused = run(build / "ask", tmp_path, "Hi")
    assert refused.returncode == 1
    assert str(tmp_path) in refused.stderr


def test_make_run_prints_each_example_with_its_answer(paceline, tiny_llama, tmp_path):
    requests, answers = EXAMPLES / "requests.jsonl", tmp_path / "the answers"
    done = run(paceline, "batch", tiny_llama, "-i", requests, "-o", answers)
    assert done.returncode == 0, done.stderr
    shown = cmake(f"-DREQUESTS={requests}", f"-DANSWERS={answers}", "-P", EXAMPLES / "show.cmake")
    assert shown.count("\n> ") >= len(requests.read_bytes().splitlines())
    assert "\n> Who wrote Pride and Prejudice?\n" in shown
