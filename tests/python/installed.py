"""Helpers for tests of an installation and its samples."""

from commands import run, run_batch

SAMPLES = ["greedy", "multinomial", "beam_search", "speculative", "continuous_batching"]


def succeed(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def cmake(*arguments):
    return succeed("cmake", *arguments)


def build_samples(prefix, folder):
    cmake("-S", prefix / "share" / "paceline" / "samples" / "cpp", "-B", folder, "-G", "Ninja")
    cmake("--build", folder)
    return folder


def sample_answers(paceline, model, prompt):
    """What each sample must print, from `paceline batch`."""
    settings = [
        {"temperature": 0},
        {"seed": 42, "temperature": 0.8, "top_p": 0.95},
        {"n": 3, "num_beams": 4},
        *({"seed": seed, "temperature": 0.8} for seed in range(4)),
    ]
    requests = [{"prompt": prompt, "max_tokens": 100} | setting for setting in settings]
    lines = run_batch(paceline, model, requests).lines
    (greedy,), (sampled,), beams, *seeded = (line["choices"] for line in lines)
    return {
        "greedy": greedy["text"] + "\n",
        "multinomial": sampled["text"] + "\n",
        "beam_search": "".join(f"{beam['score']:.3f}: {beam['text']}\n" for beam in beams),
        "speculative": greedy["text"] + "\n",
        "continuous_batching": "".join(f"{i}: {c['text']}\n" for i, (c,) in enumerate(seeded)),
    }
