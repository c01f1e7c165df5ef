"""The page at /, in a real browser. `make test-clients` installs the driver."""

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
        assert page.locator("article p").all_text_contents() == [COPY, text]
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
