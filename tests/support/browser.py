"""Driving the real frontend in Chromium."""

import json
import os

import pytest

from magic_insert.tools.comfyui import PACK

NEWEST = PACK / ".cache" / "frontend-newest" / "comfyui_frontend_package" / "static"
SCREENSHOTS = PACK / "output" / "screenshots"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
START_MS = 120_000  # the page is slow to start on a busy machine
FIND = """const graphs = [app.rootGraph, ...app.rootGraph.subgraphs.values()];
    const find = (title) => graphs.flatMap((graph) => graph.nodes).find((node) => node.title === title);"""


def missing(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def frontend_options(which):
    """A server's options for the "pinned" or the "newest" frontend."""
    if which == "newest" and not NEWEST.exists():
        missing("The newest frontend")
    return ["--front-end-root", str(NEWEST)] * (which == "newest")


def open_editor(chromium, server, nodes):
    """`nodes` is "classic" or "vue". The page can reach only the server."""
    settings = {
        "Comfy.TutorialCompleted": True,
        "Comfy.VueNodes.Enabled": nodes == "vue",
        "Comfy.Minimap.Visible": False,
    }
    server.request("/settings", settings)
    page = chromium.new_page(viewport={"width": 1600, "height": 1150}, has_touch=True)
    page.route(lambda url: not url.startswith(server.url), lambda route: route.abort())
    editor = Editor(page, server)
    editor.name = f"{server.base.name.rstrip('0123456789')}-{nodes}"
    return editor


class Editor:
    def __init__(self, page, server):
        self.page, self.server, self.errors, self.requests = page, server, [], []
        page.on("pageerror", lambda error: self.errors.append(f"{error.message} {error.stack}"))
        page.on(
            "console",
            lambda m: m.type in ("error", "warning") and self.errors.append(f"{m.text} {m.location['url']}"),
        )
        page.on("request", lambda request: self.requests.append(request.url))
        self.known_nodes = server.request("/object_info").keys()
        page.set_default_timeout(20_000)
        self.start()

    def start(self):
        self.page.goto(self.server.url, timeout=START_MS)
        self.page.wait_for_function(
            "window.app?.extensionManager?.workflow.activeWorkflow && app.rootGraph.nodes", timeout=START_MS
        )
        self.page.wait_for_timeout(1000)
        self.page.keyboard.press("Escape")

    @property
    def our_errors(self):
        return [
            error for error in self.errors if "extensions/magic-insert" in error or "MagicInsert" in error
        ]

    def js(self, body, argument=None):
        """Run a function body in the page, where `find(title)` gives a node and `it` the argument."""
        return self.page.evaluate(f"async (it) => {{ {FIND} {body} }}", argument)

    def open(self, name, **files):
        self.load(name, **files)
        self.look_at("Deshadow Paste")

    def load(self, name, **files):
        workflow = json.loads((PACK / "workflows" / f"{name}.json").read_text("utf-8"))
        for node in workflow["nodes"]:
            if node["title"] in files:
                node["widgets_values"][0] = files[node["title"]]
        self.js("await app.loadGraphData(it)", workflow)
        self.page.wait_for_timeout(200)
        self.page.keyboard.press("Escape")  # the list of missing models

    def look_at(self, title, zoom=1.0):
        self.js(
            """const { pos } = find(it.title);
            app.canvas.ds.scale = it.zoom;
            app.canvas.ds.offset = [420 / it.zoom - pos[0], 170 / it.zoom - pos[1]];
            app.canvas.setDirty(true, true);""",
            {"title": title, "zoom": zoom},
        )
        self.page.wait_for_timeout(400)

    def values(self, title="Deshadow Paste"):
        return self.js("return Object.fromEntries(find(it).widgets.map((w) => [w.name, w.value]))", title)

    def set(self, title="Deshadow Paste", **values):
        self.js(
            "for (const w of find(it.title).widgets) if (w.name in it.values) w.value = it.values[w.name]",
            {"title": title, "values": values},
        )
        self.page.wait_for_timeout(100)

    def stage(self, label="Subject placement"):
        """The canvas, once its pictures are in."""
        canvas = self.page.locator(f"canvas[aria-label='{label}'][data-view*='\"ready\":true']:visible")
        canvas.wait_for()
        return canvas

    def point(self, x, y, label="Subject placement"):
        """Where fractions of the scene are on the screen."""
        canvas = self.stage(label)
        box, view = canvas.bounding_box(), json.loads(canvas.get_attribute("data-view"))
        zoom = box["width"] / canvas.evaluate("(canvas) => canvas.clientWidth")
        return box["x"] + (view["x"] + x * view["width"]) * zoom, box["y"] + (
            view["y"] + y * view["height"]
        ) * zoom

    def handles(self, kind):
        """Where Cast Shadow's are on the screen."""
        canvas = self.stage("Light direction")
        box, found = canvas.bounding_box(), json.loads(canvas.get_attribute("data-handles"))
        zoom = box["width"] / canvas.evaluate("(canvas) => canvas.clientWidth")
        return [(box["x"] + it["x"] * zoom, box["y"] + it["y"] * zoom) for it in found if it["kind"] == kind]

    def drag(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=6)
        self.page.mouse.up()
        self.page.wait_for_timeout(150)

    def prompt(self):
        return self.js("return (await app.graphToPrompt()).output")

    def run(self):
        with self.page.expect_response(
            lambda reply: reply.url.endswith("/prompt") and reply.request.method == "POST"
        ) as reply:
            self.js("app.queuePrompt(0)")
        history = self.server.wait(reply.value.json()["prompt_id"])
        self.page.wait_for_timeout(400)
        return self.server.saved(history)[0]
