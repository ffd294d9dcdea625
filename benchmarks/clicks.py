"""The time from a click on Select Subject's canvas to its new outline, in a real browser."""

import argparse
import json
import shutil
import tempfile
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright

from ..tools.comfyui import PACK
from ..tools.live_server import serve
from ..tools.pretrained import server_options
from .common import SUBJECTPLOP, machine

PHOTOS = [
    SUBJECTPLOP.with_name("dreambooth") / name / "01.jpg" for name in ("bear_plushie", "cat", "fancy_boot")
]
CLICKS = (
    (0.5, 0.5, "left"),
    (0.5, 0.25, "right"),
    (0.8, 0.8, "left"),
    (0.45, 0.7, "right"),
    (0.15, 0.2, "left"),
)
CANVAS = "canvas[aria-label='Subject selection'][data-view*='\"ready\":true']:visible"
OPEN = """async (workflow) => {
    await app.loadGraphData(workflow);
    const { pos } = app.rootGraph.nodes.find((node) => node.title === "Select Subject");
    Object.assign(app.canvas.ds, { scale: 1, offset: [300 - pos[0], 150 - pos[1]] });
    app.canvas.setDirty(true, true);
}"""
# From the button's release to the frame that first draws another outline.
WATCH = """(canvas) => {
    const context = canvas.getContext("2d"), draw = context.drawImage.bind(context);
    let last;
    canvas.addEventListener("pointerup", () => { window.released = performance.now(); window.took = 0; });
    context.drawImage = (image, ...box) => {
        if (image.src.startsWith("data:") && image !== last) {
            window.took ||= performance.now() - window.released;
            last = image;
        }
        draw(image, ...box);
    };
}"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, nargs="*", default=PHOTOS)
    workflow, seconds = json.loads((PACK / "workflows" / "instant.json").read_bytes()), []
    loader = next(node for node in workflow["nodes"] if node["title"] == "Subject")
    photos = parser.parse_args().photos
    with (
        tempfile.TemporaryDirectory() as base,
        serve(Path(base), *server_options()) as server,
        sync_playwright() as driver,
    ):
        server.request("/settings", {"Comfy.TutorialCompleted": True})
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for number, photo in enumerate(photos):
            page = browser.new_page(viewport={"width": 1400, "height": 900})
            page.route(lambda url: not url.startswith(server.url), lambda route: route.abort())
            page.goto(server.url)
            page.wait_for_function("window.app?.extensionManager?.workflow.activeWorkflow")
            page.wait_for_timeout(1500)
            loader["widgets_values"][0] = server.add_input(photo, f"{number}{photo.suffix}")
            page.evaluate(OPEN, workflow)
            canvas = page.locator(CANVAS)
            canvas.evaluate(WATCH)
            view = json.loads(canvas.get_attribute("data-view") or "")
            for x, y, button in CLICKS:
                page.wait_for_timeout(3000)  # as an artist would look first
                at = {"x": view["x"] + x * view["width"], "y": view["y"] + y * view["height"]}
                canvas.click(position=at, button=button)  # type: ignore[arg-type]
                seconds.append(page.wait_for_function("window.took").json_value() / 1000)
            page.close()
    print(f"{machine()}: {len(seconds)} clicks, median {median(seconds):.2f} s, worst {max(seconds):.2f} s")


if __name__ == "__main__":
    main()
