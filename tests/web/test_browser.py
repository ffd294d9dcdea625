"""The canvases in real Chromium, on two frontends, with the classic canvas and with Vue nodes."""

import io
import itertools
import json
import os
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from browser import SCREENSHOTS, frontend_options
from magic_insert.commands.workflows import api_workflow, downloads, inputs_of, titled
from magic_insert.compositing.images import to_pil
from magic_insert.models.catalog import size_text
from magic_insert.tools.live_server import serve
from magic_insert.tools.newer_core import NEWER_CORE
from magic_insert.tools.workflows import WORKFLOWS
from pictures import figure, flattened

WIDTH, HEIGHT = 900, 600
MAIN = ["instant", "restyle", "magic-insert"]
FILES = {"Subject": "figure.png", "Scene": "green.png"}


@pytest.fixture(scope="module", params=["pinned", "newest"])
def frontend(request, chromium, tmp_path_factory):
    with serve(tmp_path_factory.mktemp(request.param), *frontend_options(request.param)) as server:
        to_pil(flattened(figure(400))).save(server.base / "input" / FILES["Subject"])
        Image.new("RGB", (WIDTH, HEIGHT), "#00c000").save(server.base / "input" / FILES["Scene"])
        yield server


def feet_and_height(path):
    rows, columns = (np.abs(np.asarray(Image.open(path), int) - (0, 192, 0)).max(-1) > 20).nonzero()
    return (columns.min() + columns.max() + 1) / 2, rows.max() + 1, rows.max() + 1 - rows.min()


def drop_at(editor, x, y):
    start = editor.values()
    editor.drag(editor.point(start["x"], start["y"] - 0.15), editor.point(x, y - 0.15))


def assert_lands_at(editor, x, y):
    assert feet_and_height(editor.run())[:2] == pytest.approx((x * WIDTH, y * HEIGHT), abs=2)


def boxes_of(session):
    """Each node's left, top, width and height in the graph, with its title bar."""
    return session.js("""app.canvas.draw(true, true);
        return Object.fromEntries(app.rootGraph.nodes.map((n) => [n.title, [...n.boundingRect]]))""")


def note_of(session):
    return session.page.locator(
        ":is(.tiptap, .comfy-markdown-content):has(code.language-magic-insert):visible"
    )


def browse(session):
    session.js("await app.extensionManager.command.execute('Comfy.BrowseTemplates')")
    session.page.get_by_role("dialog").get_by_text("magic-insert", exact=True).first.click()
    return session.page.get_by_test_id(re.compile("^template-workflow-"))


def test_the_three_main_templates_are_the_first_cards(session):
    cards = browse(session)
    expect(cards).to_have_count(len(WORKFLOWS))
    places = cards.evaluate_all("(all) => all.map((it) => [it.offsetTop, it.offsetLeft, it.dataset.testid])")
    session.page.keyboard.press("Escape")
    assert [name for *_, name in sorted(places)[:3]] == [f"template-workflow-{name}" for name in MAIN]


@pytest.mark.parametrize("name", MAIN)
def test_a_template_opens_from_the_browser_on_its_steps(name, session):
    page = session.page
    browse(session).and_(page.get_by_test_id(f"template-workflow-{name}")).click()
    page.wait_for_timeout(1200)
    if (skip_downloads := page.get_by_role("button", name="Just open")).is_visible():
        skip_downloads.click()
    page.wait_for_function(
        "(name) => app.extensionManager.workflow.activeWorkflow.filename.startsWith(name)", arg=name
    )
    page.wait_for_timeout(800)
    page.keyboard.press("Escape")
    zoom, (left, top) = session.js("return [app.canvas.ds.scale, [...app.canvas.ds.offset]]")
    boxes = boxes_of(session)
    for title in (
        "Read me",
        "Subject",
        "Scene",
        "Select Subject",
        "Deshadow Paste",
        "Picture",
        "Save Layers",
    ):
        x, y, width, height = boxes[title]
        assert 0 < (left + x) * zoom < (left + x + width) * zoom < page.viewport_size["width"], title
        assert 0 < (top + y) * zoom < (top + y + height) * zoom < page.viewport_size["height"], title
    assert note_of(session).evaluate("(it) => parseFloat(getComputedStyle(it).fontSize)") * zoom > 10.5
    session.stage()  # with the original subject, where the real one is still to be painted

    session.look_at("Picture", 0.9)
    session.js("await app.loadGraphData((await app.graphToPrompt()).workflow)")
    page.wait_for_function("app.canvas.ds.scale === 0.9")  # a saved copy keeps the artist's own view
    assert session.our_errors == []


@pytest.mark.parametrize("name", WORKFLOWS)
def test_workflows_open_whole(name, session):
    lacking = NEWER_CORE.keys() - session.known_nodes
    session.load(name)
    assert (
        set(
            session.js(
                "return app.rootGraph.nodes.map((n) => n.type)"
                ".filter((type) => !LiteGraph.registered_node_types[type])"
            )
        )
        <= lacking
    )
    found = session.prompt()
    for key, node in api_workflow(name).items():
        if node["class_type"] not in lacking:
            assert {field: found[key]["inputs"].get(field) for field in node["inputs"]} == node["inputs"]
            assert "stage" not in found[key]["inputs"]
    note = note_of(session)
    assert note.evaluate("(it) => it.scrollHeight <= it.clientHeight")
    expect(note).to_contain_text(size_text(sum(file.gigabytes for file in downloads()[name])))
    assert ("PSD" in note.inner_text()) == bool(titled(found, "Save Layers"))
    for (a, (ax, ay, aw, ah)), (b, (bx, by, bw, bh)) in itertools.combinations(boxes_of(session).items(), 2):
        assert ax + aw <= bx or bx + bw <= ax or ay + ah <= by or by + bh <= ay, (a, b)
    if os.environ.get("SCREENSHOTS"):
        session.page.wait_for_timeout(1500)
        session.page.screenshot(path=SCREENSHOTS / f"{session.name}-{name}.png")
    assert session.our_errors == []


@pytest.mark.parametrize("zoom", [1.0, 0.7])
def test_the_subject_lands_where_it_is_dropped(zoom, editor):
    editor.look_at("Deshadow Paste", zoom)
    editor.stage()
    editor.requests.clear()
    drop_at(editor, 0.271, 0.733)
    asked = [url for url in editor.requests if "type=output" not in url]  # core shows the last result lazily
    assert not [url for url in asked if "magic-insert" in url or "/view" in url or "/prompt" in url]
    assert_lands_at(editor, 0.271, 0.733)
    prompt = editor.prompt()
    inputs_of(prompt, "Picture")["filename_prefix"] = "no browser"
    by_api = editor.server.saved(editor.server.run(prompt))
    assert feet_and_height(by_api[-1])[:2] == pytest.approx((0.271 * WIDTH, 0.733 * HEIGHT), abs=2)


def test_handles_keys_and_undo(editor):
    page, start = editor.page, editor.values()
    half_width = 0.45 * HEIGHT * (470 / 820) / 2 / WIDTH
    editor.drag(editor.point(0.5 + half_width, 0.43), editor.point(0.5 + 1.5 * half_width, 0.88 - 0.675))
    assert editor.values()["size"] == pytest.approx(0.675, abs=0.01)
    scaled = editor.values()

    x, y = editor.point(0.5, 0.88 - scaled["size"])
    feet = editor.point(0.5, 0.88)
    editor.drag((x, y - 18), (feet[0] + 100, feet[1] - 100))
    assert editor.values()["rotation"] == pytest.approx(45, abs=1)
    page.keyboard.press("Control+z")
    page.wait_for_timeout(600)
    assert editor.values() == scaled

    x, y = editor.point(0.5 + 1.5 * half_width, 0.88 - scaled["size"] / 2)
    page.mouse.click(x + 18, y)
    assert editor.values()["flip"]
    position = editor.js("return [...find('Deshadow Paste').pos]")
    for key in ("f", "ArrowRight", "Shift+ArrowUp"):
        page.keyboard.press(key)
    end = editor.values()
    assert not end["flip"]
    assert ((end["x"] - start["x"]) * WIDTH, (end["y"] - start["y"]) * HEIGHT) == pytest.approx(
        (1, -10), abs=0.1
    )
    assert editor.js("return [...find('Deshadow Paste').pos]") == position


@pytest.mark.parametrize("device", ["touch", "pen"])
def test_touch_and_pen(device, editor):
    cdp = editor.page.context.new_cdp_session(editor.page)
    path = [editor.point(0.5 + 0.05 * step, 0.7) for step in (0, 1, 2, 3, 4, 4)]
    for phase, (x, y) in zip((0, 1, 1, 1, 1, 2), path, strict=True):
        if device == "touch":
            kind = ("touchStart", "touchMove", "touchEnd")[phase]
            cdp.send(
                "Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}] * (phase < 2)}
            )
        else:
            kind = ("mousePressed", "mouseMoved", "mouseReleased")[phase]
            pen = {"pointerType": "pen", "button": "left", "buttons": int(phase < 2), "clickCount": 1}
            cdp.send("Input.dispatchMouseEvent", {"type": kind, "x": x, "y": y, **pen})
    editor.page.wait_for_timeout(200)
    assert editor.values()["x"] == pytest.approx(0.7, abs=0.003)


def test_the_canvas_follows_the_widgets_and_a_wire_wins(editor):
    def colour_at(x, y):
        editor.page.wait_for_timeout(200)
        left, top = editor.point(x, y)
        shot = editor.page.screenshot(clip={"x": left, "y": top, "width": 1, "height": 1})
        return Image.open(io.BytesIO(shot)).convert("RGB").getpixel((0, 0))

    editor.set(x=0.2)
    assert colour_at(0.18, 0.62)[0] > 150
    assert colour_at(0.48, 0.62)[0] < 30
    editor.js("""const number = LiteGraph.createNode('PrimitiveFloat'), paste = find('Deshadow Paste');
        app.rootGraph.add(number);
        number.pos = [-400, 0];
        number.widgets[0].value = 0.8;
        number.connect(0, paste, paste.findInputSlot('x'));""")
    assert colour_at(0.78, 0.62)[0] > 150
    editor.drag(editor.point(0.8, 0.7), editor.point(0.6, 0.6))
    assert_lands_at(editor, 0.8, 0.78)


def test_through_a_reroute_in_a_subgraph_and_after_a_reload(editor):
    editor.js("""const reroute = LiteGraph.createNode('Reroute'), paste = find('Deshadow Paste');
        app.rootGraph.add(reroute);
        find('Subject').connect(0, reroute, 0);
        reroute.connect(0, paste, paste.findInputSlot('subject'));
        const { subgraph, node } = app.rootGraph.convertToSubgraph(new Set([paste, find('Harmonize')]));
        app.canvas.openSubgraph(subgraph, node);""")
    editor.page.wait_for_timeout(600)
    editor.look_at("Deshadow Paste")
    drop_at(editor, 0.7, 0.65)
    assert_lands_at(editor, 0.7, 0.65)

    values, saved = editor.values(), editor.js("return JSON.stringify(app.rootGraph.serialize())")
    editor.start()
    editor.js("await app.loadGraphData(JSON.parse(it))", saved)
    assert editor.values() == values
    editor.set("Picture", filename_prefix="reloaded")
    assert_lands_at(editor, 0.7, 0.65)


def test_a_generated_subject_shows_after_a_run(editor):
    editor.js("""const invert = LiteGraph.createNode('ImageInvert'), paste = find('Deshadow Paste');
        app.rootGraph.add(invert);
        invert.pos = [-400, 0];
        find('Subject').connect(0, invert, 0);
        invert.connect(0, paste, paste.findInputSlot('subject'));""")
    # The figure's red shirt is cyan once inverted. The run's picture arrives a moment after the run.
    is_cyan = """(canvas) => {
        const view = JSON.parse(canvas.dataset.view), zoom = canvas.width / canvas.clientWidth;
        const at = [view.x + 0.48 * view.width, view.y + 0.62 * view.height].map((along) => along * zoom);
        return canvas.getContext("2d").getImageData(...at, 1, 1).data[2] > 150;
    }"""
    assert not editor.stage().evaluate(is_cyan)
    editor.run()
    editor.page.wait_for_function(is_cyan, arg=editor.stage().element_handle())


def test_the_box_is_drawn_moved_and_resized(session):
    title, label = "MureStitch Multi-Ref", "Object box"
    session.load("murestitch")
    session.look_at(title, 0.9)
    for start, end, box in (
        ((0.3, 0.4), (0.1, 0.1), (0.1, 0.1, 0.3, 0.4)),
        ((0.2, 0.2), (0.5, 0.4), (0.4, 0.3, 0.6, 0.6)),
        ((0.6, 0.6), (0.3, 0.9), (0.3, 0.3, 0.4, 0.9)),
    ):
        session.drag(session.point(*start, label), session.point(*end, label))
        sent = inputs_of(session.prompt(), title)
        assert [sent[edge] for edge in ("left", "top", "right", "bottom")] == pytest.approx(box, abs=0.006)
    assert session.our_errors == []


def test_the_pose_spot_is_dragged_and_a_folder_shows_its_first_scene(session):
    session.load("magic-insert-llm")
    session.look_at("Suggest Pose")
    session.drag(session.point(0.5, 0.7, "Pose spot"), session.point(0.3, 0.6, "Pose spot"))
    values = session.values("Suggest Pose")
    assert (values["x"], values["y"]) == pytest.approx((0.3, 0.78), abs=0.006)
    session.open("many-scenes")
    (left, top), (right, bottom) = session.point(0, 0), session.point(1, 1)
    assert (right - left) / (bottom - top) == pytest.approx(640 / 580, abs=0.01)
    assert session.our_errors == []


def test_the_shadow_follows_its_handles(session):
    handles = session.handles

    def at(x, y):
        return session.point(x, y, "Light direction")

    def shows_shadow(x, y):
        corner = dict(zip("xy", at(x, y), strict=True))
        return (
            Image.open(io.BytesIO(session.page.screenshot(clip=corner | {"width": 1, "height": 1}))).getpixel(
                (0, 0)
            )[1]
            < 150
        )

    session.open("instant", **FILES)
    session.set("Picture", filename_prefix=session.name)
    session.set(x=0.5, y=0.8, size=0.45 + len(session.name) / 10000)  # so that nothing comes from the cache
    session.run()
    session.look_at("Cast Shadow")
    session.drag(*handles("tip"), at(0.15, 0.8))
    session.set("Cast Shadow", softness=0)
    assert session.values("Cast Shadow")["direction"] == pytest.approx(90, abs=5)
    assert handles("tip")[0] == pytest.approx(at(0.15, 0.8), abs=4)
    assert shows_shadow(0.3, 0.795)
    assert not shows_shadow(0.7, 0.795)
    session.page.screenshot(path=SCREENSHOTS / f"{session.name}-sketch.png")
    columns = (np.asarray(Image.open(session.run()))[..., 1] < 150).nonzero()[1]
    assert columns.min() == pytest.approx(0.15 * WIDTH, abs=0.025 * WIDTH)

    count = len(handles("contact"))
    session.drag(handles("contact")[0], at(0.4, 0.75))
    session.drag(*handles("add"), at(0.62, 0.74))
    session.drag(*handles("horizon"), at(0, 0.3))
    session.run()
    session.page.screenshot(path=SCREENSHOTS / f"{session.name}-run.png")
    assert json.loads(session.values("Cast Shadow")["ground"])["horizon"] == pytest.approx(0.3, abs=0.01)
    assert handles("contact")[0] == pytest.approx(at(0.4, 0.75), abs=2)
    session.page.mouse.dblclick(*handles("contact")[-1])
    assert len(json.loads(session.values("Cast Shadow")["ground"])["contacts"]) == count
    session.page.mouse.click(*handles("reset")[0])
    session.page.mouse.dblclick(*at(0.8, 0.5))
    assert session.values("Cast Shadow").items() >= {"light": "auto", "ground": ""}.items()
    assert session.our_errors == []
