"""The web page, in a real Chromium."""

import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import leafindex
from leafindex.cli.drawn import draw_leaf
from leafindex.records import image_id
from tests.helpers import encoded, leaf_bytes
from tests.server.serving import PATIENCE

OFF_THE_NETWORK = [
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]
PHONE = {"width": 360, "height": 740}
HOSTILE = """<img src=x onerror="alert(1)"> 'a' & "b" #?</h2>\n<script>alert(2)</script>"""


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "these tests need Chromium on the PATH"
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFF_THE_NETWORK)


@pytest.fixture
def page(browser):
    """Fails the test on a script error, a breach of the content policy or a request elsewhere."""
    faults = []
    with browser.new_context(viewport=PHONE) as context:
        context.set_default_timeout(PATIENCE * 1000)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on(
            "console", lambda said: "Content Security" in said.text and faults.append(said.text)
        )
        own = re.compile(r"http://(127\.0\.0\.1|localhost):|data:|blob:")
        page.on("request", lambda request: own.match(request.url) or faults.append(request.url))
        page.on("dialog", lambda box: box.accept() if box.type == "confirm" else faults.append(box))
        yield page
    assert faults == []


def choose(page, *images):
    files = [
        {"name": f"{at}.jpg", "mimeType": "image/jpeg", "buffer": data}
        for at, data in enumerate(images)
    ]
    with page.expect_file_chooser() as chooser:
        press(page, "Choose images")
    chooser.value.set_files(files)


def press(place, name):
    place.get_by_role("button", name=name, exact=True).first.click()


def go(page, section):
    page.get_by_role("link", name=section, exact=True).click()
    expect(page.locator("nav [aria-current]")).to_have_text(section)


def fits_a_phone(page):
    return page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_identify_contribute_and_relabel(page, site):
    page.goto(site.url)
    choose(page, leaf_bytes(), leaf_bytes(seed=101))
    best = page.locator(".prediction").first
    expect(best.locator("h2")).to_have_text("Drawn oak")
    expect(best.locator(".score")).to_contain_text("%")
    expect(best.locator(".tile img").first).to_have_js_property("naturalWidth", 320)
    expect(best.locator(".why polygon[points*=',']")).to_have_count(2)
    assert best.locator(".why line").count() >= 3
    assert fits_a_phone(page)

    press(best, "Contribute as this")
    expect(page.get_by_label("Label")).to_have_value("Drawn oak")
    page.get_by_label("Label").fill("Drawn willow")
    page.get_by_label("Contributor").fill("Ann")
    page.get_by_label("Licence").fill("CC0-1.0")
    press(page, "Add to the index")
    expect(page.get_by_text("Added.")).to_have_count(2)
    expect(page.get_by_text("Check the label: this looks like Drawn oak").first).to_be_visible()
    expect(page.locator("#status")).to_contain_text("32 images")
    one, other = site.read("/v1/images", where="contributor=Ann")["images"]
    assert one["plant"] and one["plant"] == other["plant"]

    go(page, "Browse")
    page.get_by_role("link", name="Drawn willow").click()
    page.locator(".tile", has_text="CC0-1.0").first.click()
    page.get_by_label("Label").fill("Quercus nova")
    press(page, "Save")
    expect(page.locator("dialog h2")).to_have_text("Quercus nova")
    assert site.read(f"/v1/images/{one['id']}")["label"] == "Quercus nova"
    press(page, "Remove")
    expect(page.locator("#status")).to_contain_text("31 images")


def test_an_answer_that_is_not_calibrated_shows_no_percentage(page, site):
    site.service.index.configure(learn=False)
    page.goto(site.url)
    choose(page, leaf_bytes())
    expect(page.locator(".prediction h2").first).to_have_text("Drawn oak")
    expect(page.get_by_text("Not calibrated")).to_be_visible()
    expect(page.locator(".prediction .score, .prediction progress")).to_have_count(0)


def test_users_text_stays_text_in_every_view_and_a_curator_settles_findings(page, site):
    label = " ".join(HOSTILE.split())
    credit = {"contributor": HOSTILE, "license": HOSTILE, "<b>column</b>": HOSTILE}
    site.add(leaf_bytes("Drawn willow"), label=HOSTILE, **credit)
    for record in site.service.index.records({"label": "Drawn willow"}):
        site.change(record.id, label=HOSTILE)
    turned = encoded(np.rot90(draw_leaf("Drawn willow", 100)).copy())
    wrong = site.add(leaf_bytes("Drawn willow", 101), label="Drawn oak")["id"]

    def shows_as_text(selector):
        expect(page.locator(selector).first).to_contain_text(label)
        assert page.locator("body script, img[src=x], [onerror]").count() == 0
        assert fits_a_phone(page)

    page.goto(site.url)
    choose(page, turned)
    shows_as_text(".prediction h2")
    shows_as_text(".prediction .tile small")
    press(page, "Contribute as this")
    press(page, "Add to the index")
    shows_as_text("article .examples .tile b")
    go(page, "Browse")
    shows_as_text(".grid .tile b")
    page.locator(".grid .tile").first.click()
    shows_as_text("h1")
    page.locator(".tile", has_text="<script>").click()
    shows_as_text("dialog h2")
    assert page.locator("dd").first.text_content() == HOSTILE
    expect(page.locator("dt", has_text="<b>column</b>")).to_be_visible()
    expect(page.get_by_label("Label")).to_have_value(label)
    press(page, "Close")

    go(page, "Review")
    press(page, "Start a review")
    shows_as_text(f".pair:has(img[src*='{image_id(turned)}']) b")
    suspect = page.locator(".suspect", has=page.locator(f"img[src*='{wrong}']"))
    expect(suspect.locator("p a").last).to_have_text(label)
    press(suspect, "Relabel 1 image")
    expect(suspect).to_have_count(0)
    assert site.read(f"/v1/images/{wrong}")["label"] == label
    copy = page.locator(".pair", has=page.locator(f"img[src*='{image_id(turned)}']"))
    press(copy, "Remove later")
    expect(copy).to_have_count(0)
    site.read(f"/v1/images/{image_id(turned)}", 404)


def test_a_held_image_says_why_until_a_curator_confirms_it(page, site):
    by = leafindex.Contributor(HOSTILE, curates=False)
    sent = site.service.index.contribute(leaf_bytes("Drawn willow"), {"label": "Drawn oak"}, by=by)
    page.goto(site.url)
    go(page, "Review")
    card = page.locator(".held")
    expect(card).to_contain_text("Held because it looks like Drawn willow")
    assert page.locator("body script, img[src=x], [onerror]").count() == 0
    assert fits_a_phone(page)
    press(card, "Relabel")
    expect(page.locator("dialog")).to_contain_text("Held for review: it looks like Drawn willow")
    press(page, "Close")
    press(card, "Confirm label")
    expect(card).to_have_count(0)
    assert site.read(f"/v1/images/{sent.record.id}")["held"] is None


def test_a_dropped_file_that_is_no_image_is_named(page, unchanging):
    page.goto(unchanging.url)
    dropped = page.evaluate_handle(
        "() => { const d = new DataTransfer(); d.items.add(new File(['x'], 'notes.txt')); return d }"
    )
    page.locator(".picker").dispatch_event("drop", {"dataTransfer": dropped})
    expect(page.get_by_role("alert")).to_contain_text("notes.txt: not an image")


def test_a_reader_signs_in_and_is_offered_no_way_to_write(page, keyed):
    page.goto(f"{keyed.url}/#browse?label=Drawn+oak")
    page.get_by_label("Key").fill("wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_have_text("That key is not valid.")
    page.get_by_label("Key").fill(keyed.secrets["reader"])
    press(page, "Sign in")
    expect(page.locator("nav a")).to_have_text(["Identify", "Browse"])
    page.locator(".tile").first.click()
    expect(page.locator("dialog img")).to_have_js_property("naturalWidth", 320)
    assert page.locator("dialog form").count() == 0
    press(page, "Close")
    press(page, "Sign out reader")
    expect(page.get_by_label("Key")).to_be_visible()


def test_another_sites_page_can_neither_read_nor_write(page, site):
    """The same script runs in the server's own origin too, to show that it could succeed."""
    thumbnail = site.read("/v1/images")["images"][0]["thumbnail"]
    script = """async ([url, thumbnail, bytes]) => {
        const body = new FormData();
        body.append("image", new Blob([new Uint8Array(bytes)]), "leaf.jpg");
        await fetch(`${url}/v1/images`, { method: "POST", body, mode: "no-cors" }).catch(() => {});
        const image = Object.assign(new Image(), { src: url + thumbnail });
        const tries = [fetch(`${url}/v1/labels`), image.decode()];
        return (await Promise.allSettled(tries)).map(({ status }) => status);
    }"""
    outcomes = []
    for origin in (site.url.replace("127.0.0.1", "localhost"), site.url):
        with page.context.browser.new_context(bypass_csp=True) as context:
            tab = context.new_page()
            tab.goto(origin)
            reads = tab.evaluate(script, [site.url, thumbnail, list(leaf_bytes())])
        outcomes.append((reads, site.read("/v1/status")["images"]))
    assert outcomes == [(["rejected"] * 2, 30), (["fulfilled"] * 2, 31)]


def test_the_api_reference_needs_no_other_host(page, unchanging):
    page.goto(f"{unchanging.url}/docs")
    expect(page.get_by_text("/v2/identify/{project}").first).to_be_visible()
