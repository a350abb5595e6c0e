import shutil

import pytest
from support import command, edited_urdf

NAME = "</script><img src=x onerror=alert(1)>"


def test_the_report_works_offline_in_a_browser(bag, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    escaped = NAME.replace("<", "&lt;").replace(">", "&gt;")
    urdf = edited_urdf(tmp_path, lambda text: text.replace('"link_', f'"{escaped}'))
    assert command("replay", bag, "--urdf", urdf, "--report", tmp_path / "report.html").returncode == 0

    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=["--enable-unsafe-swiftshader"])
        page, errors, requests = browser.new_context(offline=True).new_page(), [], []
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        page.wait_for_selector("body[data-shown]")
        assert page.locator("#now span").count() == 2
        assert (
            page.evaluate("document.getElementById('arm').data.map(trace => trace.type)").count("cone") == 2
        )
        assert page.locator("#events tr").count() == 2
        assert page.locator("#events td").nth(1).inner_text().startswith(NAME)
        assert page.locator("body > img, td img").count() == 0
        page.locator("#slider").fill("0")
        playwright.expect(page.locator("#now")).to_contain_text("Blind")
        page.locator("#slider").fill("100")
        playwright.expect(page.locator("#now")).to_contain_text("Nothing touches")
        page.locator("#events tr").nth(1).click()
        playwright.expect(page.locator("#now span")).to_have_count(2)
    assert errors == []
    assert [url for url in requests if url.startswith("http")] == []
