"""The selection canvases, Pick Best and a node's note in real Chromium, on the real SAM."""

import json

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from browser import SCREENSHOTS, frontend_options
from drawings import RED, canvas
from magic_insert.tools.live_server import serve
from magic_insert.tools.pretrained import server_options
from magic_insert.tools.small_runs import node

TITLE, LABEL = "Select Subject", "Subject selection"
BALL, BLOCK = (0.3, 0.5), (0.8, 0.65)


@pytest.fixture(scope="module")
def frontend(chromium, tmp_path_factory):
    with serve(
        tmp_path_factory.mktemp("selection"), *frontend_options("newest"), *server_options()
    ) as server:
        image, pen = canvas("#c8b898", (600, 400))
        for row in range(0, 400, 25):
            pen.line((0, row, 600, row + 30), "#a09070", 4)
        pen.ellipse((70, 90, 290, 310), RED)
        pen.rectangle((440, 220, 520, 300), "#2040c0")
        (server.base / "input" / "things").mkdir()
        for name, each in (("1.png", image), ("2.png", image.transpose(Image.Transpose.FLIP_LEFT_RIGHT))):
            each.save(server.base / "input" / name)
            each.save(server.base / "input" / "things" / name)
        Image.new("RGB", (600, 400), "#00c000").save(server.base / "input" / "green.png")
        yield server


def picks(editor, title=TITLE):
    return json.loads(editor.values(title)["picks"] or "{}")


def click(editor, point, label=LABEL, **options):
    with editor.page.expect_response(lambda reply: '"sketch"' in (reply.request.post_data or "")):
        editor.page.mouse.click(*editor.point(*point, label), **options)
    editor.page.wait_for_timeout(200)


def lit(editor):
    """Whether the ball and the block are shown as selected."""
    script = """(canvas, points) => points.map(([x, y]) => {
        const view = JSON.parse(canvas.dataset.view), zoom = canvas.width / canvas.clientWidth;
        const at = [view.x + x * view.width, view.y + y * view.height].map((along) => along * zoom);
        return Math.max(...canvas.getContext("2d").getImageData(...at, 1, 1).data.slice(0, 3)) > 150;
    })"""
    return editor.stage(LABEL).evaluate(script, [(0.2, 0.5), (0.755, 0.58)])


def test_clicks_a_box_and_undo_reach_the_outline_and_the_run(session):
    page = session.page
    session.load("instant", Subject="1.png", Scene="green.png")
    session.look_at(TITLE)
    assert lit(session) == [True, False]
    click(session, BLOCK)
    assert (lit(session), picks(session)["add"]) == ([False, True], [pytest.approx(BLOCK, abs=0.006)])
    click(session, BALL)
    assert lit(session) == [True, True]
    page.screenshot(path=SCREENSHOTS / f"{session.name}-selection.png")
    for _ in range(2):
        page.keyboard.press("Control+z")
        page.wait_for_timeout(700)
    assert (picks(session), lit(session)) == ({}, [True, False])

    nodes = session.js("return app.rootGraph.nodes.length")
    click(session, (0.6, 0.1), button="right")
    page.keyboard.down("Alt")
    click(session, (0.6, 0.9))
    page.keyboard.up("Alt")
    assert len(picks(session)["remove"]) == 2
    page.keyboard.press("Delete")
    assert (picks(session), session.js("return app.rootGraph.nodes.length")) == ({}, nodes)

    session.drag(session.point(0.9, 0.8, LABEL), session.point(0.7, 0.5, LABEL))
    assert picks(session)["box"] == pytest.approx([0.7, 0.5, 0.9, 0.8], abs=0.006)
    session.js("await app.loadGraphData(JSON.parse(JSON.stringify(app.rootGraph.serialize())))")
    session.set("Picture", filename_prefix=session.name)
    red, _, blue = np.asarray(Image.open(session.run()), int)[260, 300, :3]
    assert blue > red + 60

    session.set("Subject", image="2.png")
    session.look_at(TITLE)
    page.get_by_text("made on another picture").first.wait_for()
    assert session.our_errors == []


def test_each_picture_of_a_folder_has_its_own_picks(session):
    session.load("murestitch", References="things")
    session.look_at(TITLE)
    click(session, BLOCK)
    session.page.keyboard.press("ArrowRight")
    session.page.wait_for_timeout(300)
    click(session, (0.2, 0.65))
    assert [entry["add"][0][0] for entry in picks(session)] == pytest.approx([0.8, 0.2], abs=0.006)
    assert session.our_errors == []


def test_a_clicked_thing_hides_the_subject(session):
    session.load("instant", Scene="1.png")
    session.set(x=0.3, y=0.9, size=0.8)
    session.set("Picture", filename_prefix=session.name)
    session.look_at("Select Foreground")
    click(session, BALL, "Foreground selection")
    found, scene = (
        np.asarray(Image.open(path).convert("RGB"))
        for path in (session.run(), session.server.base / "input/1.png")
    )
    assert np.array_equal(found[150:250, 130:230], scene[150:250, 130:230])
    assert not np.array_equal(found[320:350, 130:230], scene[320:350, 130:230])


def test_a_click_chooses_another_candidate_and_a_doubt_shows(session):
    subject, scene, best = ["1", 0], ["3", 0], ["5", 0]
    nodes = [
        node("LoadImage", image="magic-insert-subject.png"),
        node("LoadImage", image="magic-insert-subject-2.png"),
        node("LoadImage", image="magic-insert-scene.jpg"),
        node("ImageBatch", image1=subject, image2=["2", 0]),
        node("MagicInsertPickBest", candidates=["4", 0], subject=subject, scene=scene),
        node("MagicInsertDeshadowPaste", subject=best, mask=["5", 1], scene=scene),
        node("MagicInsertLayersFromEdit", composite=["6", 2], edited=["6", 0]),
        node("SaveImage", images=["7", 0], filename_prefix="picked"),
    ]
    session.js("await app.loadApiJson(it, 'panels')", {str(key): each for key, each in enumerate(nodes, 1)})
    first, page = session.run().read_bytes(), session.page
    session.look_at("MagicInsertLayersFromEdit")
    expect(page.get_by_text("The model painted no shadow")).to_be_visible()

    session.look_at("MagicInsertPickBest")
    cards = page.locator("button[aria-label^=Candidate]")
    expect(cards.first).to_have_attribute("aria-pressed", "true")
    other = int(cards.last.get_attribute("aria-label").split()[1])
    cards.last.click()
    expect(cards.last).to_contain_text("your choice")
    SCREENSHOTS.mkdir(parents=True, exist_ok=True)
    page.screenshot(path=SCREENSHOTS / f"{session.name}-pick-best.png")
    assert session.prompt()["5"]["inputs"]["choice"] == other
    assert "ranking" not in session.prompt()["5"]["inputs"]
    page.keyboard.press("Control+z")
    expect(cards.first).to_have_attribute("aria-pressed", "true")
    cards.last.click()
    assert session.run().stat().st_size != len(first)
    assert not session.our_errors
