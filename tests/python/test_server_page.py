"""The page at /, in a real browser. `make test-clients` installs the driver."""

import json
import re
import shutil

import pytest

from served import CHAT
from server_process import ServerProcess

pytestmark = pytest.mark.clients

MARKUP = '<img src=x onerror="window.ran = 1"><b>bold</b> café 😀'
COPY = f"Repeat this line three times: {MARKUP}"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        # The system's Chromium, or else the one from `playwright install chromium`.
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=120_000)
    return expect


@pytest.fixture
def page(browser):
    page = browser.new_page()
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert not errors


def say(page, text):
    page.fill("#text", text)
    page.press("#text", "Enter")


def test_a_chat_streams_with_drafts_tinted_and_markup_as_text(paceline, smollm_135m, page, expect):
    flags = ["--threads", 1, "--draft-tokens", 4, "--max-model-len", 200]
    with ServerProcess(paceline, smollm_135m, *flags) as server:
        page.goto(server.url)
        expect(page.locator("#model")).to_have_text(str(smollm_135m))
        say(page, COPY)
        expect(page.locator(".assistant p")).not_to_be_empty()
        expect(page.locator("#send")).to_have_text("Send")

        asked = {"messages": [{"role": "user", "content": COPY}], "temperature": 0}
        text = server.json(CHAT, asked)["choices"][0]["message"]["content"]
        assert "<" in text, "the model did not write any markup"
        assert page.locator(".user p").text_content() == COPY
        shown = page.locator(".assistant :is(p, h2, figcaption span, pre)").all_text_contents()
        marks = re.compile(r"[`*#\n ]")
        assert marks.sub("", "".join(shown)) == marks.sub("", text)
        assert page.locator("main img, main b").count() == 0
        assert page.evaluate("window.ran") is None
        assert page.locator(".assistant mark").count() > 0

        say(page, "word " * 300)
        expect(page.locator(".failed")).to_contain_text("maximum context length")


def test_the_page_asks_for_the_key_shows_the_load_and_stops(paceline, smollm_135m, page, expect):
    with ServerProcess(paceline, smollm_135m, "--threads", 1, "--api-key", "sesame") as server:
        page.goto(server.url)
        page.fill("#key", "sesame")
        # Whatever the model would do, this answer goes on until it is stopped.
        page.route(
            f"**{CHAT}",
            lambda route: route.continue_(
                post_data=route.request.post_data_json | {"ignore_eos": True}
            ),
        )
        say(page, "Tell me a story.")
        expect(page.locator("#load")).to_have_text("1 / 0")
        expect(page.locator("#speed")).to_have_text(re.compile(r"^[1-9]\d*$"))
        expect(page.locator("#held")).to_have_text(re.compile(r"^[1-9]"))
        page.click("#send")
        expect(page.locator(".assistant small")).to_contain_text("stopped")
        expect(page.locator("#load")).to_have_text("0 / 0")
        expect(page.locator("#held")).to_have_text(re.compile(r"^0 of"))


def answer_with(page, *deltas):
    """Has the page's next calls answered so, whatever the model would say. Returns their bodies."""
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    events = [*map(json.dumps, chunks), "[DONE]"]
    asked = []

    def answer(route):
        asked.append(route.request.post_data_json)
        route.fulfill(body="".join(f"data: {event}\n\n" for event in events))

    page.route(f"**{CHAT}", answer)
    return asked


@pytest.fixture(scope="module")
def two_models(paceline, smollm_135m):
    flags = ["--served-model-name=a", "--served-model-name=b", "--threads", 1, "--max-tokens", 12]
    with ServerProcess(paceline, smollm_135m, smollm_135m, *flags) as server:
        yield server


def test_code_is_set_apart_and_nothing_becomes_markup(two_models, page, expect):
    code = f"if a < b:\n    print(`{MARKUP}`)\n```\n\n# **end**"
    text = f"## Use `x<y`\n\n**{MARKUP}** [a](javascript:1) 2 * 3\n\n"
    text += f"````<i>\n{code}\n````\nBye\n  ~~~\ncut"
    page.goto(two_models.url)
    answer_with(page, {"reasoning_content": MARKUP}, *({"content": c} for c in text))
    say(page, "Go")
    expect(page.locator("pre code")).to_have_count(2)
    expect(page.locator("#send")).to_have_text("Send")
    assert page.locator("pre code").all_text_contents() == [code, "cut"]
    assert page.locator("figcaption span").all_text_contents() == ["<i>", ""]
    assert page.locator("h2 code, strong, .thought").all_text_contents() == [MARKUP, "x<y", MARKUP]
    prose = [f"{MARKUP} [a](javascript:1) 2 * 3", "Bye"]
    assert page.locator(".assistant p").all_text_contents() == prose
    assert page.locator("main :is(img, b, i, a)").count() == 0


def test_reasoning_shows_while_it_comes_and_folds_away_after(two_models, page, expect):
    # A stream that the test feeds, a chunk at a time.
    page.add_init_script("""
        const usual = fetch;
        fetch = async (path, options) => !path.includes("chat") ? usual(path, options) :
            new Response(new ReadableStream({start(stream) {
              window.feed = (delta) => stream.enqueue(new TextEncoder().encode(
                  `data: ${JSON.stringify({choices: [{delta}]})}\\n\\n`));
            }}));""")
    page.goto(two_models.url)
    say(page, "Why?")
    page.evaluate("feed({reasoning_content: 'Let me see.'})")
    expect(page.get_by_text("Let me see.")).to_be_visible()
    page.evaluate("feed({content: 'Because.'})")
    expect(page.locator(".assistant p")).to_have_text("Because.")
    expect(page.get_by_text("Let me see.")).to_be_hidden()

    page.reload()  # In the middle of the answer.
    expect(page.locator(".assistant small")).to_contain_text("stopped")
    page.click(".assistant summary")
    expect(page.get_by_text("Let me see.")).to_be_visible()


def test_the_chat_its_system_prompt_and_its_model_outlast_a_reload(two_models, page, expect):
    page.goto(two_models.url)
    page.select_option("#models", "b")
    page.click("#instructions summary")
    page.fill("#system", "Be brief.")
    say(page, "Hello")
    expect(page.locator(".assistant small")).to_contain_text("tokens")
    expect(page.locator("#send")).to_have_text("Send")
    before = page.inner_html("main")
    assert "model=b" in two_models.log()

    page.reload()
    expect(page.locator("#models")).to_have_value("b")
    expect(page.locator("#held")).to_have_text(re.compile(r"^0 of [1-9]"))
    assert page.inner_html("main") == before
    asked = answer_with(page, {"content": "Again."})
    say(page, "More")
    expect(page.get_by_text("Again.")).to_be_visible()
    [body] = asked
    said = ["Be brief.", "Hello", page.locator(".assistant p").first.text_content(), "More"]
    assert (body["model"], [message["content"] for message in body["messages"]]) == ("b", said)

    page.click("#clear")
    page.reload()
    expect(page.locator("#system")).to_have_value("Be brief.")
    assert page.locator("article").count() == 0
