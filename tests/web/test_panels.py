"""The panels of the nodes that train, filter pairs and load folders."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from browser import SCREENSHOTS
from magic_insert.tools.comfyui import PACK
from magic_insert.tools.live_server import serve

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def frontend(tmp_path_factory):
    base = tmp_path_factory.mktemp("panels")
    (base / "custom_nodes").mkdir()
    loader = f"import sys\nsys.path.append({str(PACK / 'tests/support')!r})\nfrom tiny_nodes import *\n"
    (base / "custom_nodes/tiny.py").write_text(loader)
    with serve(base) as server:
        yield server


@pytest.fixture
def editor(session):
    session.js("await app.loadGraphData({ nodes: [], links: [], version: 0.4, id: crypto.randomUUID() })")
    yield session
    assert session.our_errors == []


def add(editor, kind, title, left, **wires):
    """`wires` gives the title and output of the node that feeds each input."""
    editor.js(
        """const node = Object.assign(LiteGraph.createNode(it.kind), { title: it.title, pos: [it.left, 0] });
        app.rootGraph.add(node);
        for (const [name, [from, slot]] of Object.entries(it.wires)) find(from).connect(slot, node, name);""",
        {"kind": kind, "title": title, "left": left, "wires": wires},
    )


def run(editor):
    editor.js("await app.queuePrompt(0)")


def photograph(editor, name):
    editor.page.wait_for_timeout(300)
    editor.page.screenshot(path=SCREENSHOTS / f"{name}-{editor.name}.png")


def loaded(image):
    expect(image).not_to_have_js_property("naturalWidth", 0)


def test_every_pair_shows_and_a_click_rejects_it(editor):
    (folder := editor.server.base / "output/magic-insert/pairs-style").mkdir(parents=True, exist_ok=True)
    for number in range(1, 61):
        for path in (PACK / "tests/data/pairs-v1").iterdir():
            shutil.copy(path, folder / path.name.replace("0001", f"{number:04}"))
    add(editor, "MagicInsertLoadPairs", "Pairs", -340)
    add(editor, "MagicInsertFilterPairs", "Filter", 0, pairs=("Pairs", 0))
    editor.look_at("Filter")
    run(editor)
    page = editor.page
    expect(page.get_by_role("button", name=re.compile(r"^Pair \d+$"))).to_have_count(60)
    (card := page.get_by_role("button", name="Pair 57")).click()
    expect(card).to_contain_text("rejected by you")
    expect(card).to_be_in_viewport()
    expect(page.get_by_text("Kept 59 of 60")).to_be_in_viewport()
    loaded(card.locator("img"))
    assert editor.values("Filter")["reject"] == "style: 57"
    photograph(editor, "pairs")
    card.click()
    assert editor.values("Filter")["reject"] == ""


def test_training_says_what_it_did_and_load_subject_has_it(editor):
    page, base = editor.page, {"model": ("Tiny", 0), "clip": ("Tiny", 1)}
    shutil.rmtree(editor.server.base / "models/loras", ignore_errors=True)
    editor.js("await app.refreshComboInNodes()")
    add(editor, "TinyCheckpoint", "Tiny", -2000)
    add(editor, "MagicInsertLoadPicture", "Picture", -1500)
    wires = base | {"vae": ("Tiny", 2), "image": ("Picture", 0), "mask": ("Picture", 1)}
    add(editor, "MagicInsertPersonalizeSubject", "Learn", 0, **wires)
    add(editor, "PreviewImage", "See", -1000, images=("Learn", 2))
    editor.set("Picture", image="magic-insert-subject.png")
    editor.look_at("Learn")

    def says(steps, pattern):
        editor.set("Learn", noun="My Dog", steps=steps, resolution=64)
        run(editor)
        expect(page.get_by_role("status").filter(has_text=re.compile(pattern))).to_be_visible()

    file = r"My_Dog-\w{12}-%d\.safetensors\sLoss \d\.\d{4} after %d steps"
    says(3, "^Saved as " + file % (3, 3))
    says(5, "^Resumed after step 3, and saved as " + file % (5, 5))
    page.wait_for_function(
        "JSON.stringify(LiteGraph.getNodeType('MagicInsertLoadSubject').nodeData).includes('-5.')"
    )
    add(editor, "MagicInsertLoadSubject", "Load", 450, **base)
    loaded(page.get_by_alt_text("The subject"))
    expect(page.get_by_text("My Dog, SDXL, 5 steps")).to_contain_text("<My_Dog>")
    photograph(editor, "training")
    says(3, "^(Found|Saved as) " + file % (3, 3))  # a host that kept that run's output shows it again
    says(5000, r"^Step \d+ of 5000")
    editor.server.request("/interrupt", {})
    expect(page.get_by_text(re.compile(r"^Stopped\. Step \d+ of 5000$"))).to_be_visible()


def test_a_folder_is_listed_uploaded_and_shown(editor):
    page, photos = editor.page, sorted((PACK / "samples/magic-insert-scenes").iterdir())[:2]
    add(editor, "MagicInsertLoadPictures", "References", 0)
    editor.look_at("References")
    page.locator("select[aria-label=Folder]").select_option("magic-insert-object")
    assert editor.values("References")["folder"] == "magic-insert-object"
    loaded(page.get_by_title("3.jpg").locator("img"))
    photograph(editor, "folder")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Upload…").click()
    chooser.value.set_files(photos)
    (name := page.get_by_role("dialog").get_by_role("textbox")).fill(folder := f"my {editor.name}")
    name.press("Enter")
    expect(page.locator("select[aria-label=Folder]")).to_have_value(folder)
    expect(page.get_by_title(re.compile(r"^\d\.jpg$"))).to_have_count(2)
    assert (editor.server.base / "input" / folder / "2.jpg").read_bytes() == photos[1].read_bytes()


def test_opening_a_template_brings_back_its_samples(editor):
    for path in (folder := editor.server.base / "input").glob("magic-insert-*.*"):
        path.unlink()
    editor.js("await app.refreshComboInNodes()")
    editor.open("instant")
    editor.stage()
    assert sorted(path.name for path in folder.glob("*.*")) == [
        "magic-insert-scene.jpg",
        "magic-insert-subject.png",
    ]
    photograph(editor, "samples")
