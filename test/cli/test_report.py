"""The report in a real browser. Most runs are written out moment by moment, so their truth is known."""

import io
import re
import shutil

import numpy as np
import pytest
from matplotlib.colors import rgb_to_hsv, to_rgb
from matplotlib.image import imread
from support import edited_urdf, samples_of

from contact_flow_filter import Belief, Contact, Fault
from contact_flow_filter.analysis import spells
from contact_flow_filter.analysis.moments import Moment, on_timeline
from contact_flow_filter.palette import COLOURS
from contact_flow_filter.report import journal as journal_module
from contact_flow_filter.report import page as page_module
from contact_flow_filter.report.journal import Journal
from contact_flow_filter.report.shell import coarse_shell
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.robot.links import with_link_points

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)

NAME = "</script><img src=x onerror=alert(1)>$run"
POSE = np.zeros(7)
ZEROING = Fault("zeroing", "Zeroing the sensors.")
WRONG_SIGN = Fault("effort_sign", "The efforts are reversed. Set effort_sign:=-1. <b>")
PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--enable-unsafe-swiftshader"])


@pytest.fixture
def visit(browser):
    """Every page is also held to having no error, and asking nothing of the network."""
    contexts, errors, requests = [], [], []

    def visit(path, **options):
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        if options.get("java_script_enabled", True):
            page.wait_for_selector("body[data-ready]")
        return page

    yield visit
    for context in contexts:
        context.close()
    assert errors == []
    assert [url for url in requests if url.startswith("http")] == []


@pytest.fixture(scope="module")
def push(arm, surface):
    def push(number, body, size, side=(1.0, 0.0, 0.0)):
        """On the middle of that side of the body."""
        pose = body_poses(*arm.chain, POSE)[body]
        faces = np.arange(surface.starts[body], surface.starts[body + 1])
        normals = surface.normals[faces] @ pose[:3, :3].T
        points = surface.centres[faces] @ pose[:3, :3].T + pose[:3, 3]
        best = np.argmax(normals @ side - abs(points[:, 2] - points[:, 2].mean()))
        contact = Contact(number, f"link_{body}", points[best], -size * normals[best], normals[best], 0, 0.83)
        return with_link_points(arm, POSE, None, [contact])[0]

    return push


@pytest.fixture(scope="module")
def report_of(arm, tmp_path_factory):
    shell = coarse_shell(arm)

    def report_of(results):
        """From pairs of a time and a result."""
        moments = (
            Moment(round(1e9 * time), time, result, *(() if isinstance(result, Fault) else (POSE, POSE)))
            for time, result in results
        )

        def belief():
            ids, points = zip(*((c.id, c.position) for c in moment.contacts), strict=True)
            return Belief(np.array(ids), np.array(points))

        journal, path = Journal(arm, belief), tmp_path_factory.mktemp("report") / "report.html"
        for moment in on_timeline(moments):
            journal.add(moment)
        journal.finish()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(page_module, "coarse_shell", lambda _: shell)
            page_module.write_page(journal, "A run", path)
        return path

    return report_of


@pytest.fixture(scope="module")
def short_run(report_of, push):
    """20 s: a push from the front that begins with a wrong peak; a gap; a push from behind."""
    onset, front, back = push(0, 1, 60.0), push(0, 4, 12.0), push(1, 4, 10.0, (-0.7, 0.7, -0.2))

    def result(tick):
        if tick < 20:
            return ZEROING
        return (
            [onset] if 200 <= tick < 207 else [front] if 207 <= tick < 277 else [back] * (1500 <= tick < 1550)
        )

    return report_of((tick / 100, result(tick)) for tick in range(2001) if not 500 < tick < 1150)


def picture(page, selector="#arm"):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return imread(io.BytesIO(page.locator(selector).screenshot()))[..., :3]


def pixels_in(image, colour, least_saturation=0.5):
    """Where the image has that colour's hue."""
    pixels = rgb_to_hsv(image)
    return (abs(pixels[..., 0] - rgb_to_hsv(to_rgb(colour))[0]) < 0.02) & (pixels[..., 1] > least_saturation)


def drawn(page):
    """The rows and columns of the 3D view that the arm covers, within the focus ring."""
    return np.argwhere(picture(page)[4:-4, 4:-4].max(axis=2) < 0.9)


def seek(page, time):
    page.locator("#slider").evaluate("(slider, time) => { slider.value = time; slider.oninput(); }", time)


def shown(page):
    return float(page.locator("body").get_attribute("data-shown"))


def cells(page, table):
    return page.locator(f"#{table} tr").evaluate_all(
        "rows => rows.map(r => [...r.cells].map(c => c.textContent))"
    )


def test_a_replay_s_report_works_offline_and_counts_time_from_the_bag_s_start(
    invoke, make_bag, visit, tmp_path
):
    escaped = NAME.replace("<", "&lt;").replace(">", "&gt;")
    urdf = edited_urdf(tmp_path, lambda text: text.replace('"link_', f'"{escaped}'))
    bag = make_bag(samples_of(trials=1))
    invoke("replay", bag, "--urdf", urdf, "--report", tmp_path / "report.html", "--start", "0.5")
    page = visit(tmp_path / "report.html")
    assert "from the start of the bag; this page covers 0.5 to 3.6 s" in page.inner_text("#summary")
    rows = cells(page, "events")
    np.testing.assert_allclose([float(row[2]) for row in rows], [1.8, 2.3], atol=0.05)
    assert rows[0][1].startswith(NAME)
    assert page.locator("#now span").count() == 2
    image = picture(page)
    assert all(pixels_in(image, colour, 0.2).sum() > 30 for colour in COLOURS[:2])
    assert page.locator("body > img, main img").count() == 0
    buttons = [button.get_attribute("data-title") for button in page.locator(".modebar-btn").all()]
    assert "Zoom" in buttons
    assert not any("share" in title.lower() for title in buttons)
    with page.expect_download():
        page.locator(".modebar-btn[data-title^=Download]").first.click()


def test_a_grasp_is_told_by_its_commonest_kind_and_drawn_with_its_moment(report_of, push, visit):
    plain = push(0, 4, 12.0)
    grasp, drawings = plain._replace(kind="grasp", moment=np.array([1.2, 0.0, 0.9])), []
    page = visit(report_of((tick / 100, [plain if tick < 30 else grasp]) for tick in range(100)))
    assert cells(page, "events")[0][4] == "12.0 grasp, 1.5 N·m"
    assert page.inner_text("#now") == "#0 link_4, grasp of 1.5 N·m and 12.0 N, 83% within 2 cm"
    for time in (0.1, 0.8):
        seek(page, time)
        drawings.append(pixels_in(picture(page), COLOURS[0], 0.2).sum())
    assert drawings[1] > 1.5 * drawings[0]


def test_a_row_gives_what_was_sustained_and_turns_the_arm_to_it(short_run, visit):
    page = visit(short_run)
    assert cells(page, "events")[0][1:6] == ["link_4 91%", "2.000", "0.760", "12.0", "60.0"]
    assert page.inner_text("#now") == "#0 link_4, 12.0 N, 83% within 2 cm"
    assert "dots are equally likely places" in page.inner_text("#legend")

    # The second push is on the far side. It shows through the arm, pale, until the view turns to it.
    page.click("#reset")
    seek(page, 15.2)
    behind = picture(page)
    assert pixels_in(behind, COLOURS[0], 0.2).sum() == pixels_in(behind, COLOURS[1], 0.8).sum() == 0
    assert pixels_in(behind, COLOURS[1], 0.2).sum() > 30
    page.locator("#events tr").nth(1).click()
    assert 15 <= shown(page) < 15.5
    assert pixels_in(picture(page), COLOURS[1], 0.8).sum() > 50


def test_missing_data_is_blindness(short_run, visit):
    page = visit(short_run)
    assert "blind for 6.7 s (33.5%)" in page.inner_text("#summary")
    assert cells(page, "spells") == [["0.000", "0.200", "zeroing"], ["5.001", "6.499", "no_joint_states"]]
    for time, text in (
        (4.9, "Nothing touches"),
        (5.1, "Blind: No joint"),
        (11.4, "Blind"),
        (11.6, "Nothing"),
    ):
        seek(page, time)
        assert page.inner_text("#now").startswith(text)


def test_a_run_that_is_blind_throughout_opens_on_the_cause(report_of, visit):
    page = visit(report_of((tick / 100, ZEROING if tick < 300 else WRONG_SIGN) for tick in range(500)))
    assert "blind throughout" in page.inner_text("#summary")
    assert page.inner_text("#alert").endswith(WRONG_SIGN.message)
    assert page.inner_text("#now") == f"Blind: {WRONG_SIGN.message}"
    assert [row[0] for row in cells(page, "causes")] == ["effort_sign", "zeroing"]


def test_an_hour_loses_no_tap_and_no_blind_spell_and_says_what_it_cuts(report_of, push, visit, monkeypatch):
    for module, name in (
        (journal_module, "MOST_TOUCHES"),
        (journal_module, "MOST_SPELLS"),
        (spells, "MOST_SPELLS"),
    ):
        monkeypatch.setattr(module, name, 8)
    tap = push(0, 4, 20.0)

    def results():
        for tick in range(36000):
            yield tick / 10, []
            if tick % 3000 == 1000:
                yield tick / 10 + 0.01, [tap._replace(id=tick // 3000)]
                yield tick / 10 + 0.012, []
            if tick % 3000 == 2000:
                yield tick / 10 + 0.01, WRONG_SIGN
                yield tick / 10 + 0.012, []

    page = visit(report_of(results()))
    cuts = page.locator(".cut").all_inner_texts()
    assert [re.search(r"first (\d+) of (\d+)", cut).groups() for cut in cuts] == [("8", "12")] * 2
    image = picture(page, "#plots")
    strip = pixels_in(image[round(0.58 * len(image)) : round(0.64 * len(image))], "#c02626", 0.3).any(axis=0)
    assert np.sum(np.diff(strip.astype(int)) > 0) == 12
    traces = page.evaluate(
        "plots.data.filter(t => t.yaxis == 'y' && t.y.length).map(t => [t.line.color, t.y])"
    )
    assert [values.count(20) for _, values in traces] == [4] + [1] * 8
    assert len({colour for colour, _ in traces}) == 9
    assert page.locator(".scatterlayer .point").count() == 8
    page.locator("#spells tr").nth(3).click()
    assert page.inner_text("#now").startswith("Blind")


def test_seeking_works_during_play(short_run, visit):
    page = visit(short_run)
    seek(page, 12.0)
    page.click("#play")
    page.wait_for_function("document.body.dataset.shown > 12.1")
    seek(page, 1.0)
    page.wait_for_function("document.body.dataset.shown > 1.1")
    assert shown(page) < 12


def test_the_keyboard_and_the_mouse_reach_the_arm_and_the_table(short_run, visit):
    page = visit(short_run)
    page.keyboard.press("Tab")
    expect(page.locator("#arm")).to_be_focused()
    page.keyboard.press("0")
    home = drawn(page)

    def at_home():
        return len({*map(tuple, drawn(page).tolist())} ^ {*map(tuple, home.tolist())}) < len(home) / 10

    page.keyboard.press("Shift+ArrowRight")
    assert (drawn(page).mean(axis=0) - home.mean(axis=0)) == pytest.approx([0, 20], abs=4)
    page.keyboard.press("0")
    page.keyboard.press("ArrowUp")
    page.keyboard.press("ArrowUp")
    assert not at_home()
    page.locator("#arm").hover()
    page.mouse.wheel(0, 10**5)
    page.wait_for_timeout(100)
    assert len(home) / 8 < len(drawn(page)) < len(home) / 2
    page.click("#reset")
    assert at_home()
    page.locator("#arm").drag_to(page.locator("#arm"), target_position={"x": 50, "y": 250}, steps=2)
    assert not at_home()

    for _ in range(20):
        page.keyboard.press("Tab")
        if page.locator("#events :focus").count():
            break
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    assert page.inner_text("#now").startswith("#1 ")
    before = shown(page)
    page.locator("#slider").press("ArrowRight")
    assert 0 < shown(page) - before < 0.05


def test_a_phone_shows_the_arm_with_its_controls_and_pinches(short_run, visit):
    page = visit(short_run, **PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]
    page.locator("#events tr").nth(1).tap()
    for part in ("#arm", "#controls", "#now"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    before, box = len(drawn(page)), page.locator("#arm").bounding_box()
    session = page.context.new_cdp_session(page)
    for kind, apart in (("touchStart", 20), ("touchMove", 30), ("touchMove", 40), ("touchEnd", 0)):
        fingers = [{"x": 180 + way * apart, "y": box["y"] + 100} for way in (-1, 1) if apart]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    assert len(drawn(page)) > 2 * before


def test_the_summary_and_the_tables_need_no_script(short_run, visit):
    page = visit(short_run, java_script_enabled=False)
    assert "2 contacts in 20.0 s" in page.inner_text("#summary")
    for text in ("link_4", "no_joint_states"):
        expect(page.locator("td", has_text=text).first).to_be_visible()
    expect(page.locator("#controls")).to_be_hidden()
