import io
import shutil

import numpy as np
import pytest
from matplotlib.colors import rgb_to_hsv, to_rgb
from matplotlib.image import imread
from support import command, edited_urdf

from contact_flow_filter.palette import COLOURS

NAME = "</script><img src=x onerror=alert(1)>"


def pixels_in(page, colour):
    """Of the 3D view, in that colour's hue."""
    pixels = rgb_to_hsv(imread(io.BytesIO(page.locator("#arm").screenshot()))[..., :3])
    return np.sum((abs(pixels[..., 0] - rgb_to_hsv(to_rgb(colour))[0]) < 0.02) & (pixels[..., 1] > 0.5))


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
        assert all(pixels_in(page, colour) > 30 for colour in COLOURS[:2])
        assert page.locator("#events tr").count() == 2
        assert page.locator("#events td").nth(1).inner_text().startswith(NAME)
        buttons = [button.get_attribute("data-title") for button in page.locator(".modebar-btn").all()]
        assert "Zoom" in buttons
        assert not any("share" in title.lower() for title in buttons)
        with page.expect_download():
            page.locator(".modebar-btn[data-title^=Download]").first.click()
        assert page.locator("body > img, td img").count() == 0
        page.locator("#slider").fill("0")
        playwright.expect(page.locator("#now")).to_contain_text("Blind")
        page.locator("#slider").fill("100")
        playwright.expect(page.locator("#now")).to_contain_text("Nothing touches")
        assert pixels_in(page, COLOURS[0]) == 0
        before = page.locator("#arm").screenshot()
        page.locator("#arm").drag_to(page.locator("#arm"), target_position={"x": 50, "y": 250}, steps=5)
        assert page.locator("#arm").screenshot() != before
        page.locator("#events tr").nth(1).click()
        playwright.expect(page.locator("#now span")).to_have_count(2)
    assert errors == []
    assert [url for url in requests if url.startswith("http")] == []
