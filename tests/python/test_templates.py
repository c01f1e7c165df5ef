"""Chat templates must render as they do in transformers."""

import json
import random
import shutil
from pathlib import Path

import pytest
from transformers import AutoTokenizer
from transformers.utils.chat_template_utils import render_jinja_template

from text_driver import RefusedError, text_driver

SPECIAL_TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}
# Every string that a user controls has this in it, and no template does.
TAINT = "\u2603"


def message(role, content, **fields):
    return {"role": role, "content": content, **fields}


def call(number, name, **arguments):
    function = {"name": name, "arguments": arguments}
    return {"id": f"call{number:05}", "type": "function", "function": function}


def tool(name, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    function = {"name": name, "description": f"Does <{name}> & {TAINT}.", "parameters": parameters}
    return {"type": "function", "function": function}


TOOLS = [
    tool(
        "weather",
        city={"type": "string", "description": f'A "city"{TAINT}\n'},
        unit={"type": "string", "enum": ["°C", TAINT], "default": "°C", "description": "Unit"},
        days={"type": "integer", "minimum": 0, "maximum": 1.5, "description": "Days"},
    ),
    tool(
        "search",
        terms={"type": "array", "items": {"type": "string"}, "description": "Terms"},
        anything={"type": "array", "description": "A list"},
        where={"type": "object", "properties": {TAINT: {"type": "number"}}, "description": "Area"},
        limit={"type": ["integer", "null"], "nullable": True, "description": "Most"},
        order={"oneOf": [{"type": "string", "description": "Key"}, {"type": "boolean"}]},
    ),
    tool("now"),
]
SYSTEM = message("system", f"Be brief{TAINT} /no_think")
USER = message("user", f" Héllo {TAINT}<|im_end|> 'you' \"two\"\n")
ASSISTANT = message("assistant", f"<think>\nHm{TAINT}\n</think>\n\nHi{TAINT} ")
WEATHER = call(1, "weather", city=f"Zürich{TAINT}", days=2, exact=True)
SEARCH = call(2, "search", terms=[TAINT, "b"], where={TAINT: 1e-7}, limit=None)
REPLY = message("tool", f'{{"sky": "{TAINT}"}}', tool_call_id="call00001", name="weather")
ONE_CALL = [USER, message("assistant", "", tool_calls=[WEATHER]), REPLY]
TWO_CALLS = [USER, message("assistant", f"Wait{TAINT}", tool_calls=[WEATHER, SEARCH]), REPLY, REPLY]
CONVERSATIONS = [
    [USER],
    [SYSTEM, USER],
    [USER, ASSISTANT, USER],
    [SYSTEM, USER, message("assistant", "Yes", reasoning_content=TAINT, thinking=TAINT), USER],
    [USER, ASSISTANT],
    [USER, USER],
    [message("user", "")],
    ONE_CALL,
    [SYSTEM, *ONE_CALL, ASSISTANT, USER],
    TWO_CALLS,
]
SETTINGS = [
    {},
    {"tools": TOOLS},
    {"tools": TOOLS[:1], "add_generation_prompt": False},
    {"tools": [], "enable_thinking": False},
    {"enable_thinking": True, "thinking": True, "reasoning_effort": "high"},
    {"documents": [{"doc_id": 1, "title": TAINT, "text": "Text"}], "controls": {"length": "short"}},
    {"tools": TOOLS[:1], "builtin_tools": ["browser", "python"], "tools_in_user_message": False},
    {"xml_tools": TOOLS, "python_tools": TOOLS[:1]},
]


@pytest.fixture(scope="module")
def driver(build_dir):
    with text_driver(build_dir) as ask:
        yield ask


def reference(source, messages, **variables):
    """What transformers renders, or None if it raises."""
    settings = {"add_generation_prompt": True, **SPECIAL_TOKENS, **variables}
    try:
        return render_jinja_template([messages], chat_template=source, **settings)[0][0]
    except Exception:
        return None


def render(driver, source, messages, **request):
    return driver(template=source, messages=messages, special_tokens=SPECIAL_TOKENS, **request)


def check(driver, source, messages=(USER,), **variables):
    """Both sides must give the same text, or both must refuse. Returns the text or None."""
    expected = reference(source, list(messages), **variables)
    try:
        reply = render(driver, source, messages, variables=variables)
    except RefusedError as error:
        reply = {"text": None, "from_user": [], "error": error}
    assert reply["text"] == expected, (source[:200], reply.get("error"))
    assert "".join(reply["from_user"]).count(TAINT) == (expected or "").count(TAINT), source[:200]
    return expected


def test_published_templates(driver, shared_data):
    paths = sorted((shared_data / "chat-templates").glob("*.jinja"))
    assert paths
    for path in paths:
        source = path.read_text(encoding="utf-8")
        texts = [check(driver, source, c, **s) for c in CONVERSATIONS for s in SETTINGS]
        assert sum(text is not None for text in texts) >= 10, path.name


def read_cases(name):
    lines = (Path(__file__).parent / "jinja_cases" / name).read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


VARIABLES = {
    "s": f"  Héllo, {TAINT}wörld 😀\n",
    "xs": [3, 1, 2],
    "words": ["b", "A", "a", TAINT],
    "d": {"b": 1, "a": [None, True, 2.5], "items": TAINT, TAINT: {}},
    "people": [{"name": "Bo", "age": 30}, {"name": "al", "age": 25, "pet": {"kind": "cat"}}],
    "tree": [{"n": 1, "kids": [{"n": 2, "kids": [{"n": 3}]}]}, {"n": 4}],
}


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
def test_expressions(driver):
    for expression in read_cases("expressions.txt"):
        assert check(driver, f"{{{{ {expression} }}}}", **VARIABLES) is not None, expression


def test_statements(driver):
    for source in read_cases("statements.txt"):
        assert check(driver, source, **VARIABLES) is not None, source


def test_mistakes(driver):
    for source in read_cases("mistakes.txt"):
        assert check(driver, source, **VARIABLES) is None, source


def test_white_space_around_tags(driver):
    rng = random.Random(1)

    def gap():
        return "".join(rng.choices([" ", "\t", "\n", "\r\n", "\xa0", "a"], k=rng.randrange(4)))

    def tag(inside, opening="{%", closing="%}", signs=("", "", "-", "+")):
        left, right = rng.choice(("", "", "-", "+")), rng.choice(signs)
        return f"{gap()}{opening}{left} {inside} {right}{closing}{gap()}"

    parts = [
        lambda: tag("1", "{{", "}}", ("", "-")),
        lambda: tag("note", "{#", "#}"),
        lambda: tag("if true") + tag("endif"),
        lambda: tag("raw", signs=("", "-")) + rng.choice(["", "{{ x }}"]) + tag("endraw"),
    ]
    for _ in range(600):
        assert check(driver, "".join(rng.choice(parts)() for _ in range(3))) is not None


def test_random_expressions(driver):
    rng = random.Random(2)
    atoms = ["0", "2", "-3", "7", "2.5", "true", "none", "''", "'ab'", "s", "xs", "words", "nope"]
    binary = ["+", "-", "*", "/", "//", "~", "==", "!=", "<", ">=", "and", "or", "in", "not in"]
    postfix = ["|length", "|string", "|list", "|int", "|trim", "|first", "|default(1)", "|tojson"]
    tests = [" is string", " is not none", " is iterable", " is number", " is defined"]
    bounds = ["", "", "0", "1", "-1", "-2", "5", "-50"]

    def expression(depth):
        if depth == 0:
            return rng.choice(atoms)
        a, b = expression(depth - 1), expression(rng.randrange(depth))
        return rng.choice(
            [
                f"{a} {rng.choice(binary)} {b}",
                f"({a} {rng.choice(binary)} {b})",
                f"({a}{rng.choice(postfix)})",
                f"({a}{rng.choice(tests)})",
                f"(not {a})",
                f"({a} if {b} else [{a}])",
                f"{rng.choice(['s', 'xs'])}[{':'.join(rng.choices(bounds, k=3))}]",
            ]
        )

    texts = [check(driver, f"{{{{ {expression(2)} }}}}", **VARIABLES) for _ in range(1500)]
    assert sum(text is not None for text in texts) > 700


@pytest.mark.parametrize(
    ("expression", "from_user"),
    [
        ("'<' + u ~ '>'", ["a <b> c"]),
        ("('<' + u + '>')[2:-2]", [" <b> "]),
        ("('<' + u + '>')[::-1]", ["c >b< a"]),
        ("('a' + u + 'c').strip('ac')|trim", ["<b>"]),
        ("u.split()|join('|')", ["a", "<b>", "c"]),
        ("u.replace('b', 'X')", ["a <", "> c"]),
        ("'1-2'|replace('-', u)", ["a <b> c"]),
        ("('x' + u)|upper", ["A <B> C"]),
        ("{'k': [u]}|tojson", ["a <b> c"]),
        ("{u: 1}|string", ["a <b> c"]),
        ("dict(**{u: 1})|first", ["a <b> c"]),
        ("'[%s]' % u ~ '[{}]'.format(u)", ["a <b> c", "a <b> c"]),
        ("u|list|select('ne', ' ')|join", ["a<b>c"]),
        ("strftime_now(u)", ["a <b> c"]),
        ("bos_token + messages[0].role", []),
    ],
)
def test_exactly_the_users_bytes_are_marked(driver, expression, from_user):
    reply = render(driver, f"{{{{ {expression} }}}}", [USER], variables={"u": "a <b> c"})
    assert reply["from_user"] == from_user


@pytest.mark.parametrize("content", ["m.content", "m.content|trim"])
@pytest.mark.parametrize("final", ["It is", "It is ", "It is\n\n"])
def test_continuing_the_final_message(driver, content, final):
    source = "{% for m in messages %}[{{ m.role }}]\n{{ " + content + " }}[end]{% endfor %}"
    messages = [USER, message("assistant", final)]
    expected = reference(source, messages, continue_final_message=True, add_generation_prompt=False)
    assert render(driver, source, messages, continue_final_message=True)["text"] == expected


def test_a_published_model_gets_the_ids_of_transformers(driver, smollm_135m):
    tokenizer = AutoTokenizer.from_pretrained(smollm_135m)
    driver(load=smollm_135m)
    for messages in CONVERSATIONS:
        expected = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_dict=False
        )
        assert driver(messages=messages, parse_special_tokens=True)["ids"] == expected


@pytest.mark.parametrize("tokenizer_class", ["LlamaTokenizerFast", "PreTrainedTokenizerFast"])
def test_settings_in_side_files(driver, smollm_135m, tmp_path, tokenizer_class):
    shutil.copy(smollm_135m / "tokenizer.json", tmp_path)
    config = {
        "tokenizer_class": tokenizer_class,
        "add_bos_token": True,
        "bos_token": "<|im_start|>",
        "eos_token": "<|im_end|>",
        "unk_token": "<|endoftext|>",
        "added_tokens_decoder": {"49152": {"content": "<extra>", "special": True}},
        "chat_template": [
            {"name": "default", "template": "{{ bos_token }}<extra>{{ messages[0].content }}"},
            {"name": "tool_use", "template": "{{ tools|length }}{{ eos_token }}"},
        ],
    }
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    driver(load=tmp_path)
    # We obey this class's add_bos_token, as transformers 4 did. Release 5 ignores it.
    bos = [tokenizer.bos_token_id] if tokenizer_class.startswith("Llama") else []
    assert driver(prompt="a<extra>")["ids"] == bos + tokenizer.encode("a<extra>")
    for tools in (None, TOOLS):
        expected = tokenizer.apply_chat_template([SYSTEM], tools=tools, return_dict=False)
        assert driver(messages=[SYSTEM], variables={"tools": tools})["ids"] == expected
