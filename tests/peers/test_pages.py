"""Both pages, opened from the disk in Chromium."""

import json
import shutil

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium")

MARKUP = "</script><img src=x onerror=document.title='run'> &amp; \"<b>"
ODD_NAME = "<i>a&b #1?\"'.png"


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        faults = []
        tab.on("pageerror", faults.append)
        tab.on("console", lambda message: faults.append(message.text))
        tab.on("request", lambda r: r.url.startswith(("file:", "data:")) or faults.append(r.url))
        yield tab
        assert faults == []


def shown(page, selector):
    return page.locator(f".card:not([hidden]) {selector}").all_text_contents()


def assert_first_picture_shows(page):
    picture = page.locator(".card img").first
    picture.scroll_into_view_if_needed()
    assert picture.evaluate("image => image.decode().then(() => image.naturalWidth)") == 36


def test_5000_images_can_be_sorted_and_searched(limn, page):
    limn.prepare_shapes(5100, "--num_test=5000")
    limn.train("--max_iters=40")
    flags = ["--model=model_id.safetensors", "--num_images=-1", "--batch_size=250"]
    result = limn.json("eval", *flags, "--language_eval")
    details = limn.json(
        "score", "--references=data.json", "--predictions=vis/vis.json", "--per_image"
    )
    page.goto((limn.folder / "vis/index.html").as_uri())
    assert "5000 images of test, beam 2" in page.inner_text("header")
    assert f"{result['metrics']['CIDEr']:.3f}" in page.inner_text("header")
    assert shown(page, ".caption") == [entry["caption"] for entry in result["predictions"]]
    assert_first_picture_shows(page)

    page.select_option("#order", label="Worst first")
    scores = sorted(entry["CIDEr"] for entry in details["per_image"])
    assert scores[0] < scores[-1]
    assert shown(page, ".score") == [f"CIDEr {score:.2f}" for score in scores]

    page.fill("#search", "YELLOW triangle")
    texts = [json.dumps([e["words"], e["references"]]) for e in details["per_image"]]
    count = sum("yellow" in text and "triangle" in text for text in texts)
    assert 0 < count < 5000
    assert page.inner_text("#count") == f"{count} of 5000 images"
    assert len(shown(page, ".caption")) == count


def test_models_are_compared_picture_by_picture(limn, page):
    limn.prepare_shapes(80, "--num_test=40")
    models = ["model_idgood.safetensors", "model_id<u>.safetensors"]
    limn.train("--max_iters=150", "--id=good")
    limn.train("--max_iters=1", "--id=<u>")
    result = limn.json("eval", "--model", models[0], "--compare", models[1], "--compare", models[0])
    worse, same = result["compared"]
    alone = limn.json("eval", "--model", models[1], "--language_eval", "--vis_dir=alone")
    assert (worse["metrics"], worse["predictions"]) == (alone["metrics"], alone["predictions"])
    gain = worse["difference"]
    assert gain["mean"] == pytest.approx(result["metrics"]["CIDEr"] - alone["metrics"]["CIDEr"])
    assert 0 < gain["low"] < gain["mean"] < gain["high"]
    assert same["difference"]["low"] == same["difference"]["high"] == 0

    page.goto((limn.folder / "vis/index.html").as_uri())
    assert_first_picture_shows(page)
    rows = page.locator("table tr").all_inner_texts()[1:]
    for row, each in zip(rows, [result, worse, same], strict=True):
        assert row.startswith(each["model"])
        assert f"{each['metrics']['CIDEr']:.3f}" in row
    assert f"{gain['low']:+.3f} to {gain['high']:+.3f}" in page.inner_text("body")
    assert f"{models[0]} is better" in page.inner_text("body")
    assert "do not show that either is better" in page.inner_text("body")
    assert shown(page, ".rival")[::2] == [entry["caption"] for entry in alone["predictions"]]
    assert page.locator("u").count() == 0

    page.select_option("#order", label="Largest gain first")
    gains = page.locator(".card").evaluate_all("cards => cards.map(card => +card.dataset.gain)")
    assert gains == sorted(gains, reverse=True)
    assert gains[0] > gains[-1]


@pytest.fixture
def hostile(limn):
    """A model that can only say MARKUP, about pictures with odd names."""
    limn.run("synth", "--num_images=12", "--image_size=36")
    records = []
    for number, file in enumerate(sorted((limn.folder / "shapes/images").iterdir())):
        file.rename(limn.folder / f"{number}{ODD_NAME}")
        records.append({"file_path": f"{number}{ODD_NAME}", "captions": [MARKUP]})
    # prepro refuses a file whose captions are all the same. The tokenizer drops the extra space.
    records[0]["captions"] = [MARKUP.replace(" ", "  ", 1)]
    (limn.folder / "captions.json").write_text(json.dumps(records))
    limn.prepare("--captions=captions.json", "--tokenizer=pretokenized")
    limn.train("--max_iters=80", "--save_checkpoint_every=40", "--language_eval", "--id=<u>")
    return limn


def assert_text_stays_text(page):
    assert shown(page, ".caption") == shown(page, "li") == [MARKUP] * 5
    assert all(name.endswith(ODD_NAME) for name in shown(page, ".name"))
    assert MARKUP in page.inner_text(".warning")
    assert page.title().startswith("model_id<u>")
    assert page.locator("i, u, img[onerror]").count() == 0
    assert_first_picture_shows(page)


@pytest.mark.parametrize("copies", [0, 1])
def test_evals_page_keeps_text_as_text_and_spares_another_page(hostile, page, copies):
    (hostile.folder / "vis").mkdir()
    (hostile.folder / "vis/index.html").write_text("theirs")
    hostile.run("eval", "--model=model_id<u>.safetensors", f"--dump_images={copies}")
    page.goto((hostile.folder / "vis/index.html").as_uri())
    assert_text_stays_text(page)
    assert (hostile.folder / "vis/index.earlier1.html").read_text() == "theirs"


def test_trains_page_has_curves_and_samples(hostile, page):
    page.goto((hostile.folder / "model_id<u>.html").as_uri())
    assert_text_stays_text(page)
    assert "Ended at iteration 80" in page.inner_text("header")
    assert page.locator("figcaption b").all_text_contents() == ["Loss", "CIDEr", "Other scores"]
    points = page.locator("polyline").first.get_attribute("points").split()
    assert len(points) == 80
    assert float(points[-1].split(",")[1]) > float(points[0].split(",")[1]), "the loss goes down"


def veil_of(page):
    script = """veil => {
        const copy = new OffscreenCanvas(veil.width, veil.height).getContext('2d');
        copy.drawImage(veil, 0, 0);
        return [...copy.getImageData(0, 0, veil.width, veil.height).data];
    }"""
    return page.locator("#veil").evaluate(script)[3::4]


@pytest.mark.parametrize("decoder", ["attention", "transformer"])
def test_pointing_at_a_word_shows_where_the_model_looked(limn, page, decoder):
    limn.prepare_shapes()
    encoder = ["--cnn_model=random:vit-base", "--cnn_width=0.02"]
    for _ in ("trains", "finds that it has ended"):
        limn.train("--max_iters=60", f"--decoder={decoder}", "--resume", cnn=encoder)
    captions = limn.json("eval", "--model=model_id.safetensors")["predictions"]
    for name in ["model_id.html", "vis/index.html"]:
        page.goto((limn.folder / name).as_uri())
        assert_first_picture_shows(page)
        words = page.locator(".caption").first.locator("span")
        veils = []
        for word in words.all():
            word.hover()
            veils.append(veil_of(page))
        assert all(len(veil) == 4 and min(veil) == 0 for veil in veils), "one cell is clear"
        assert len({tuple(veil) for veil in veils}) > 1

        picture = page.locator(".card img").first.bounding_box()
        side = min(picture["width"], picture["height"])
        assert page.locator("#veil").bounding_box()["width"] == pytest.approx(side * 32 / 36, abs=1)

        page.hover("h1")
        assert page.locator("#veil").count() == 0
        page.locator(".caption").first.focus()
        page.keyboard.press("ArrowRight")
        assert veil_of(page) == veils[1]
    assert shown(page, ".caption") == [entry["caption"] for entry in captions]
