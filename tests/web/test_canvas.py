"""The canvases show what a run will give, and behave as the rest of the page does."""

import datetime
import io
import json
import re

import numpy as np
import pytest
from PIL import Image

from browser import SCREENSHOTS
from magic_insert.compositing.images import to_pil
from pictures import figure

RED, GREEN, BLUE, YELLOW = (200, 50, 40), (0, 192, 0), (0, 0, 192), (224, 224, 0)
FILES = {"Subject": "red.png", "Scene": "green.png"}
classic = pytest.mark.parametrize("session", ["classic"], indirect=True)


@pytest.fixture(scope="module")
def frontend(server):
    folder = server.base / "input"
    to_pil(figure(400)).save(folder / "red.png")
    yellow = Image.new("RGBA", (400, 400), YELLOW)
    yellow.putalpha(to_pil(figure(400)[3:]))
    yellow.save(folder / "yellow.png")
    for name, colour in (("green.png", GREEN), ("blue.png", BLUE)):
        Image.new("RGB", (600, 400), colour).save(folder / name)
    depth = np.linspace(0, 255, 400)[:, None].repeat(600, 1)
    depth[100:320, 270:330] = depth[320, 0]  # a post that stands at y = 0.8
    Image.fromarray(depth.astype(np.uint8)).save(folder / "depth.png")
    return server


def shows(editor, title, x, y, colour):
    """Waits for a node's canvas to have this colour at a point of the scene."""
    editor.js(
        """for (let tries = 0; ; tries++) {
            const canvas = find(it.title).widgets.find((w) => w.name === 'stage').element.firstChild;
            const view = JSON.parse(canvas.dataset.view ?? '{"x": 0, "y": 0, "width": 0, "height": 0}');
            const zoom = canvas.width / canvas.clientWidth, copy = new OffscreenCanvas(1, 1).getContext('2d');
            const [x, y] = [view.x + it.x * view.width, view.y + it.y * view.height];
            if (canvas.width) copy.drawImage(canvas, -Math.round(x * zoom), -Math.round(y * zoom));
            const found = [...copy.getImageData(0, 0, 1, 1).data];
            if (it.colour.every((value, index) => Math.abs(value - found[index]) < 25)) return;
            if (tries > 200) throw Error(`${it.title} shows ${found} at ${it.x}, ${it.y}`);
            await new Promise((done) => setTimeout(done, 75));
        }""",
        {"title": title, "x": x, "y": y, "colour": colour},
    )


def on_node(editor, title, widget=None):
    """Where a node's title bar, or one of its widgets, is on the screen."""
    return editor.js(
        """const node = find(it.title), y = node.widgets?.find((w) => w.name === it.widget)?.last_y ?? -25;
        return app.canvasPosToClientPos([node.pos[0] + node.size[0] / 2, node.pos[1] + y + 10]);""",
        {"title": title, "widget": widget},
    )


def held(editor, path, action):
    """Does `action`, and returns the request to `path` that it makes, which waits until it is let go."""
    routes = []
    editor.page.route(f"**/api/{path}", lambda route: routes.append(route))
    with editor.page.expect_request(f"**/api/{path}"):
        action()
    editor.page.wait_for_timeout(100)
    return routes[0]


def press_run(editor):
    editor.page.get_by_test_id("queue-button").click()


def finish(editor, route):
    with editor.page.expect_response("**/api/prompt") as reply:
        route.continue_()
    history = editor.server.wait(reply.value.json()["prompt_id"])
    editor.page.wait_for_timeout(700)
    return history


def wire(editor, kind, target, name, slot=0, **values):
    editor.js(
        """const node = LiteGraph.createNode(it.kind), target = find(it.target);
        app.rootGraph.add(node);
        node.pos = [-500, 0];
        for (const w of node.widgets ?? []) if (w.name in it.values) w.value = it.values[w.name];
        node.connect(it.slot, target, target.findInputSlot(it.name));""",
        {"kind": kind, "target": target, "name": name, "slot": slot, "values": values},
    )


@classic
def test_a_picture_shows_once_its_upload_ends(editor):
    Image.new("RGB", (600, 400), BLUE).save(file := io.BytesIO(), "png")

    def choose():
        with editor.page.expect_file_chooser() as chooser:
            editor.page.mouse.click(*on_node(editor, "Scene", "upload"))
        chooser.value.set_files({"name": "slow.png", "mimeType": "image/png", "buffer": file.getvalue()})

    editor.look_at("Scene")
    upload = held(editor, "upload/image", choose)
    editor.look_at("Deshadow Paste")
    editor.page.get_by_text("slow.png is missing").first.wait_for()
    upload.continue_()
    shows(editor, "Deshadow Paste", 0.1, 0.5, BLUE)
    editor.look_at("Select Foreground")
    shows(editor, "Select Foreground", 0.1, 0.5, BLUE)


@classic
def test_a_folder_shows_once_it_is_made(session):
    session.open("many-scenes", Scenes="later")
    session.page.get_by_text("no pictures in input/later").first.wait_for()
    (folder := session.server.base / "input" / "later").mkdir()
    Image.new("RGB", (600, 400), BLUE).save(folder / "a.png")
    (folder / "b.xyz").write_text("x")
    shows(session, "Deshadow Paste", 0.1, 0.5, BLUE)
    session.run()
    session.look_at("Scenes")
    session.page.get_by_text("Skipped b.xyz").wait_for()


@classic
def test_the_canvases_follow_a_picture_chosen_during_a_run_or_after_it(editor):
    run = held(editor, "prompt", lambda: press_run(editor))
    editor.set("Scene", image="blue.png")
    editor.set("Subject", image="yellow.png")
    finish(editor, run)
    shows(editor, "Deshadow Paste", 0.1, 0.5, BLUE)
    shows(editor, "Deshadow Paste", 0.47, 0.62, YELLOW)
    editor.look_at("Cast Shadow")
    shows(editor, "Cast Shadow", 0.1, 0.9, BLUE)
    editor.set("Scene", image="green.png")
    shows(editor, "Cast Shadow", 0.47, 0.62, GREEN)  # the run was of another subject
    editor.set("Subject", image="red.png")
    shows(editor, "Cast Shadow", 0.47, 0.62, RED)


@classic
def test_a_run_goes_to_the_tab_that_queued_it(editor):
    editor.set(x=0.3)
    first = editor.js("return app.extensionManager.workflow.activeWorkflow.filename")
    run = held(editor, "prompt", lambda: press_run(editor))
    editor.open("instant", **FILES)
    finish(editor, run)
    editor.look_at("Cast Shadow")
    shows(editor, "Cast Shadow", 0.27, 0.62, GREEN)
    editor.page.locator(".workflow-tabs").get_by_text(first, exact=True).click()
    editor.page.wait_for_timeout(500)
    editor.look_at("Cast Shadow")
    shows(editor, "Cast Shadow", 0.27, 0.62, RED)


@classic
def test_each_canvas_shows_the_other_subject_in_its_order(session):
    session.open("two-subjects", **FILES, **{"Second subject": "yellow.png"})
    session.set(x=0.5, y=0.88, size=0.45)
    for title in ("Deshadow Paste", "Deshadow Paste 2"):
        session.look_at(title)
        for values, colour in (({"y": 0.9}, YELLOW), ({"y": 0.86}, RED), ({"order": "in front"}, YELLOW)):
            session.set("Deshadow Paste 2", **{"x": 0.5, "size": 0.45, "order": "by feet"} | values)
            shows(session, title, 0.47, 0.62, colour)
    session.set(x=0.2)
    shows(session, "Deshadow Paste 2", 0.17, 0.62, RED)
    assert session.our_errors == []


@classic
def test_what_is_painted_in_the_mask_editor_hides_the_subject(editor):
    page = editor.page
    editor.look_at("Scene")
    page.mouse.click(*on_node(editor, "Scene"), button="right")
    page.get_by_text(re.compile("Open in Mask ?Editor")).first.click()
    sheet = page.locator("#maskEditorCanvasContainer canvas").first
    page.wait_for_timeout(1500)
    box = sheet.bounding_box()
    for row in (0.61, 0.62, 0.63):
        editor.drag(*((box["x"] + x * box["width"], box["y"] + row * box["height"]) for x in (0.3, 0.7)))
    page.get_by_role("button", name="Save").last.click()
    sheet.wait_for(state="hidden")
    assert editor.values("Scene")["image"].startswith("clipspace")
    editor.look_at("Deshadow Paste")
    shows(editor, "Deshadow Paste", 0.47, 0.7, RED)
    shows(editor, "Deshadow Paste", 0.47, 0.62, GREEN)
    result = Image.open(editor.run())
    assert [result.getpixel((282, row)) for row in (248, 280)] == [GREEN, RED]


@classic
def test_depth_hides_the_subject_as_it_is_dragged(editor):
    wire(editor, "MagicInsertLoadPicture", "Deshadow Paste", "depth", image="depth.png")
    editor.run()
    shows(editor, "Deshadow Paste", 0.47, 0.6, RED)
    editor.drag(editor.point(0.5, 0.7), editor.point(0.5, 0.55))
    shows(editor, "Deshadow Paste", 0.47, 0.47, GREEN)
    assert Image.open(editor.run()).getpixel((282, 188)) == GREEN


def test_a_typed_angle_is_used(editor):
    assert editor.values("Cast Shadow")["light"] == "auto"
    editor.js(
        """const node = find('Cast Shadow');
        node.widgets.find((each) => each.name === 'direction').setValue(30, { node, canvas: app.canvas });"""
    )
    assert editor.values("Cast Shadow").items() >= {"light": "manual", "direction": 30}.items()


@classic
def test_dragged_ground_goes_with_the_picture_that_it_was_dragged_on(editor):
    def ground_of_a_run():
        editor.run()
        return json.loads(editor.values("Cast Shadow")["ground"] or "{}").keys()

    editor.run()
    editor.look_at("Cast Shadow")
    for kind, end in (("contact", (0.4, 0.8)), ("horizon", (0, 0.3))):
        editor.drag(editor.handles(kind)[0], editor.point(*end, "Light direction"))
    assert ground_of_a_run() == {"contacts", "horizon"}
    editor.set("Subject", image="yellow.png")
    assert ground_of_a_run() == {"horizon"}
    editor.set("Scene", image="blue.png")
    assert not ground_of_a_run()


@classic
def test_the_properties_panel_leaves_the_canvas_alone(editor):
    page, width = editor.page, editor.stage().bounding_box()["width"]
    page.mouse.click(*on_node(editor, "Deshadow Paste"))
    toggle = page.get_by_role("button", name="Toggle properties panel")
    toggle.click()
    panel = page.get_by_test_id("properties-panel")
    panel.get_by_text("rotation").wait_for()
    editor.drag(editor.point(0.5, 0.7), editor.point(0.4, 0.7))
    found = editor.stage().bounding_box()["width"], panel.get_by_text("stage", exact=True).count()
    toggle.click()
    assert found == (width, 0)


@pytest.mark.parametrize("how", ["middle", "space", "space after a click"])
def test_the_graph_pans_over_the_canvas(how, editor):
    page, (x, y), button = editor.page, editor.point(0.5, 0.7), "middle" if how == "middle" else "left"
    page.mouse.click(*((x, y) if how == "space after a click" else on_node(editor, "Deshadow Paste")))
    values = editor.values()
    page.mouse.move(x, y)
    if how != "middle":
        page.keyboard.down("Space")
    page.mouse.down(button=button)
    page.mouse.move(x + 80, y - 40, steps=8)
    page.mouse.up(button=button)
    page.keyboard.up("Space")
    page.wait_for_timeout(300)
    assert editor.point(0.5, 0.7) == pytest.approx((x + 80, y - 40), abs=12)
    assert editor.values() == values
    editor.drag(editor.point(0.5, 0.7), editor.point(0.4, 0.7))
    assert editor.values()["x"] == pytest.approx(0.4, abs=0.01)


@classic
def test_the_template_runs_with_effects_bypassed(editor):
    for title in ("Cast Shadow", "Harmonize"):
        editor.look_at(title)
        editor.page.mouse.click(*on_node(editor, title))
        editor.page.keyboard.press("Control+b")
    assert not {"Cast Shadow", "Harmonize"} & {node["_meta"]["title"] for node in editor.prompt().values()}
    assert Image.open(editor.run()).getpixel((282, 248)) == RED


@classic
def test_a_box_follows_the_pointer_with_a_mask_wired_and_stays_in_sight(session):
    title, label = "MureStitch Multi-Ref", "Object box"
    session.load("murestitch")
    wire(session, "MagicInsertLoadPicture", title, "box_mask", 1, image="green.png")
    session.look_at(title, 0.9)
    session.drag(session.point(0.3, 0.4, label), session.point(0.1, 0.1, label))
    session.drag(session.point(0.2, 0.2, label), session.point(-0.4, -0.2, label))
    values = session.values(title)
    assert [values[edge] for edge in ("left", "top", "right", "bottom")] == pytest.approx(
        (0, 0, 0.2, 0.3), abs=0.01
    )


def test_save_layers_links_to_its_file(editor):
    editor.set("Save Layers", filename_prefix="%date:yyyy%/<b>%Deshadow Paste.size%")
    editor.run()
    editor.look_at("Save Layers")
    with editor.page.expect_download() as download:
        editor.page.get_by_role("link", name=f"{datetime.date.today().year}/<b>0.45_").click()
    assert download.value.path().read_bytes().startswith(b"8BPS")
    editor.page.screenshot(path=SCREENSHOTS / f"{editor.name}-saved.png")
    # Assets counts each dictionary among a run's outputs as a file.
    (run,) = editor.server.request("/history?max_items=1").values()
    counted = [
        item
        for output in run["outputs"].values()
        for items in output.values()
        for item in items
        if isinstance(item, dict)
    ]
    assert sorted(item["filename"][-4:] for item in counted) == [".png", ".psd"]
