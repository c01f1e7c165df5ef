"""Dropping, closing, Ctrl-C, fork and exit, with requests in flight."""

import asyncio
import os
import signal
import sys
import textwrap
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import paceline as package
from commands import run
from mock_hub import MODEL, MockHub
from paceline import LLM, SamplingParams
from served import wait_until

# With `long_llama`, a request that outlasts any test.
ENDLESS = SamplingParams(max_tokens=None, ignore_eos=True, draft_tokens=0)
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(package.__file__).parents[1])}
PREAMBLE = """
import asyncio, os, sys, threading, time
from paceline import LLM, LLMEngine, SamplingParams

ENDLESS = SamplingParams(max_tokens=None, ignore_eos=True, draft_tokens=0)
llm = LLM(sys.argv[1], threads=2)

def in_daemon(work):
    threading.Thread(target=work, daemon=True).start()

def wait_for_tokens(engine=llm):
    while not engine.stats().generated_tokens:
        time.sleep(0.001)

async def read_all():
    async for _ in llm.stream("a", ENDLESS):
        pass
"""


def script(body, model):
    return [sys.executable, "-c", PREAMBLE + textwrap.dedent(body), model]


@pytest.fixture
def llm(long_llama):
    with LLM(long_llama, threads=1) as loaded:
        yield loaded


def wait_until_idle(llm):
    def load():
        stats = llm.stats()
        return stats.running_requests + stats.waiting_requests + stats.kv_tokens_held

    wait_until(lambda: load() == 0)


def test_importing_needs_only_the_standard_library():
    listing = "import sys; old = set(sys.modules); import paceline; print(*set(sys.modules) - old)"
    done = run(sys.executable, "-c", listing, env=ENVIRONMENT)
    packages = {name.split(".")[0] for name in done.stdout.split()}
    assert packages - sys.stdlib_module_names == {"paceline"}
    assert "asyncio" not in packages


def test_leaving_a_stream_cancels_it(llm):
    for _ in llm.stream("a", ENDLESS):
        break
    wait_until_idle(llm)

    llm.stream_many(["a"] * 100, ENDLESS)
    wait_until_idle(llm)

    with llm.stream("a", ENDLESS) as stream:
        first = next(stream)
    pieces = [first, *stream]
    assert pieces[-1].finish_detail == "cancelled"
    assert "".join(piece.text for piece in pieces) == stream.result().outputs[0].text


def test_cancelling_a_task_cancels_its_stream_and_the_loop_runs_meanwhile(llm):
    stream = llm.stream("a", ENDLESS)

    async def read():
        async for _ in stream:
            pass

    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(asyncio.wait_for(read(), 0.05))
    assert stream.result().outputs[0].finish_detail == "cancelled"


def test_a_bad_prompt_cancels_the_others_though_the_traceback_is_kept(llm):
    with pytest.raises(ValueError, match=r"prompts\[70\]") as kept:
        llm.generate(["a"] * 70 + [[-1], "a"], ENDLESS)
    wait_until_idle(llm)
    assert kept.traceback


def test_one_call_of_many_prompts_gives_a_seat_to_another_call(long_llama):
    with LLM(long_llama, max_seqs=2, threads=1) as llm, llm.stream_many(["a"] * 3, ENDLESS):
        wait_until(lambda: llm.stats().running_requests == 2)
        (result,) = llm.generate("b", SamplingParams(max_tokens=4, ignore_eos=True))
        assert len(result.outputs[0].token_ids) == 4
        stats = llm.stats()
        assert stats.running_requests + stats.waiting_requests == 3


def test_closing_ends_every_wait_with_the_tokens_so_far(llm):
    async def last_piece():
        return [piece async for piece in llm.stream("c", ENDLESS)][-1]

    with ThreadPoolExecutor(3) as pool:
        ends = [
            pool.submit(lambda: llm.generate("a", ENDLESS)[0].outputs[0]),
            pool.submit(lambda: list(llm.stream("b", ENDLESS))[-1]),
            pool.submit(lambda: asyncio.run(last_piece())),
        ]
        # This thread gets here only because the others wait without the GIL.
        wait_until(lambda: llm.stats().running_requests == 3)
        llm.close()
        assert [end.result().finish_detail for end in ends] == ["cancelled"] * 3
    assert ends[0].result().token_ids
    llm.close()
    with pytest.raises(RuntimeError, match="closed"):
        llm.generate("a")
    assert llm.get_tokenizer().encode("a")


def test_closing_races_with_new_requests(long_llama):
    def stream_until_closed(llm):
        while True:
            list(llm.stream("a", SamplingParams(max_tokens=2)))

    for _ in range(20):
        with ThreadPoolExecutor(4) as pool, LLM(long_llama, threads=1) as llm:
            workers = [pool.submit(stream_until_closed, llm) for _ in range(4)]
            wait_until(lambda llm=llm: llm.stats().generated_tokens > 8)
        assert {str(worker.exception()) for worker in workers} == {"the engine is closed"}


def test_an_engine_lives_as_long_as_its_streams_and_no_longer(long_llama):
    before = set(threading.enumerate())
    llm = LLM(long_llama, threads=1)
    stream, engine = llm.stream("a", ENDLESS), weakref.ref(llm)
    del llm
    assert next(stream).finish_detail is None
    del stream
    assert engine() is None
    wait_until(lambda: set(threading.enumerate()) <= before)


WAITS = {
    "generate": 'llm.generate(["a"] * 3, ENDLESS)',
    "stream": 'list(llm.stream("a", ENDLESS))',
    "result": 'llm.stream("a", ENDLESS).result()',
    "async": "asyncio.run(read_all())",
}


@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_cancels_the_call_and_the_engine_goes_on(wait, long_llama):
    body = f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def interrupt_a_wait(main=threading.get_ident()):
            wait_for_tokens()
            waits = ("wait", "select", "result", "_results_with_progress")
            while sys._current_frames()[main].f_code.co_name not in waits:
                time.sleep(0.001)
            os.kill(os.getpid(), signal.SIGINT)

        in_daemon(interrupt_a_wait)
        try:
            {WAITS[wait]}
        except KeyboardInterrupt as kept:
            while llm.stats().running_requests:
                time.sleep(0.001)
            print(llm.generate("a", SamplingParams(ignore_eos=True))[0].outputs[0].finish_detail)
    """
    done = run(*script(body, long_llama), env=ENVIRONMENT, timeout=60)
    assert (done.returncode, done.stdout) == (0, "max_tokens\n"), done.stderr


def test_ctrl_c_ends_a_download_which_can_be_started_again(tiny_llama, tmp_path, monkeypatch):
    def interrupt(body):
        os.kill(os.getpid(), signal.SIGUSR1)
        return body

    with closing(MockHub(tiny_llama)) as hub:
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        monkeypatch.setenv("HF_ENDPOINT", hub.url())
        for name in ("HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        hub.send_large = interrupt
        handler = signal.signal(signal.SIGUSR1, signal.default_int_handler)
        try:
            with pytest.raises(KeyboardInterrupt):
                LLM(MODEL)
        finally:
            signal.signal(signal.SIGUSR1, handler)
        assert not list(tmp_path.rglob("*.safetensors"))
        hub.send_large = lambda body: body
        assert LLM(MODEL).generate("a")[0].outputs[0].token_ids


EXITS = {
    "unread stream": 'kept = llm.stream_many(["a"] * 100, ENDLESS)',
    "cycle": 'llm.kept = llm.stream("a", ENDLESS)',
    **{f"daemon in {name}": f"in_daemon(lambda: {wait})" for name, wait in WAITS.items()},
    "daemon that tokenizes": """
        def encode():
            while True:
                llm.get_tokenizer().encode("word " * 1000)
        in_daemon(encode)
        kept = llm.stream("a", ENDLESS)
    """,
    "daemon that loads": """
        def load():
            while True:
                LLM(sys.argv[1])
        in_daemon(load)
        kept = llm.stream("a", ENDLESS)
    """,
    "daemon that reports": """
        from paceline._progress import LoadReporter

        class SlowToFree:
            def __del__(self, sleep=time.sleep):
                sleep(0.1)

        def report(*_):
            reporting.set()
            while True:
                time.sleep(0.001)

        reporting, LoadReporter.log, sys.kept = threading.Event(), report, SlowToFree()
        in_daemon(lambda: LLM(sys.argv[1]))
        reporting.wait()
        kept = llm.stream("a", ENDLESS)
    """,
    "daemon that steps": """
        engine = LLMEngine(sys.argv[1])
        engine.add_request("a", "a", ENDLESS)
        def step():
            while True:
                engine.step()
        in_daemon(step)
        wait_for_tokens(engine)
        kept = llm.stream("a", ENDLESS)
    """,
}


@pytest.mark.parametrize("case", EXITS)
def test_the_interpreter_exits_with_requests_in_flight(case, long_llama):
    body = textwrap.dedent(EXITS[case]) + "\nwait_for_tokens()\nsys.exit(7)"
    done = run(*script(body, long_llama), env=ENVIRONMENT, timeout=60)
    assert done.returncode == 7, done.stderr


def test_a_forked_child_is_refused_the_engine_and_can_make_its_own(long_llama):
    body = """
        seeded = SamplingParams(seed=1)
        wanted = llm.generate("a", seeded)[0].outputs
        stream = llm.stream("a", ENDLESS)
        in_daemon(lambda: llm.generate("b", ENDLESS))
        for _ in range(5):
            next(stream)
            if (child := os.fork()) == 0:
                for use in (lambda: next(stream), stream.result, lambda: llm.generate("a")):
                    try:
                        use()
                        sys.exit(1)
                    except RuntimeError as error:
                        assert "fork" in str(error)
                llm.close()
                del stream
                assert LLM(sys.argv[1]).generate("a", seeded)[0].outputs == wanted
                sys.exit(7)
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        assert llm.generate("a", seeded)[0].outputs == wanted
        assert next(stream).finish_detail is None
    """
    done = run(*script(body, long_llama), env=ENVIRONMENT, timeout=120)
    assert (done.returncode, done.stdout) == (0, "7\n" * 5), done.stderr
