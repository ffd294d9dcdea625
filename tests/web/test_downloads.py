"""The download button and its routes: a real ComfyUI and Chromium, and a stand-in hub."""

import time
import urllib.error

import pytest
from playwright.sync_api import expect

from browser import SCREENSHOTS, frontend_options
from hub import CONTENT, HALF, serve_hub
from magic_insert.models import catalog
from magic_insert.tools.live_server import serve

STITCH, VISION, VAE = catalog.OBJECTSTITCH, catalog.CLIP_VISION, catalog.KLEIN_VAE
ROUTE = "/magic-insert/models"


@pytest.fixture(scope="module")
def hub():
    with serve_hub() as running:
        yield running


@pytest.fixture(scope="module", params=["pinned", "newest"])
def frontend(request, hub, tmp_path_factory):
    base = tmp_path_factory.mktemp(request.param)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in hub.environment(base).items():
            patch.setenv(name, value)
        with serve(base, *frontend_options(request.param)) as server:
            patch.undo()
            yield server


@pytest.fixture
def server(frontend, hub):
    """With no model files."""
    hub.reset()
    for path in frontend.base.glob("models/**/*"):
        if path.is_file():  # the host stops listing nodes if a folder goes
            path.unlink()
    yield frontend
    frontend.request(f"{ROUTE}/cancel", {})
    hub.go_on.set()


@pytest.fixture
def editor(server, session):
    session.js("await app.loadGraphData({ nodes: [], links: [], version: 0.4 })")
    session.button = session.page.get_by_role("button", name="Download missing models")
    session.dialog = session.page.get_by_role("dialog", name="Download models")
    yield session
    session.page.keyboard.press("Escape")
    assert session.our_errors == []


def add_loader(editor, kind, file):
    editor.js(
        """const node = app.rootGraph.add(LiteGraph.createNode(it.kind));
        node.title = it.kind;
        node.widgets[0].value = it.name;""",
        {"kind": kind, "name": file.name},
    )


def path_of(server, file):
    return server.base / "models" / file.folder / file.name


def job_when(server, name, reached):
    deadline = time.monotonic() + 20
    while time.monotonic() < deadline:
        job = next(model["job"] for model in server.request(ROUTE) if model["name"] == name)
        if reached(job):
            return job
        time.sleep(0.05)
    pytest.fail(f"{name} stayed at {job}")


def test_a_templates_files_arrive_through_a_stop_and_a_reload(editor, server, hub):
    def screenshot(name):
        editor.page.screenshot(path=SCREENSHOTS / f"{editor.name}-downloads-{name}.png")

    def listen():
        editor.js("window.heard = 0; addEventListener('magic-insert:models', () => window.heard++)")

    expect(editor.button).to_be_hidden()
    editor.load("murestitch-styled")
    expect(editor.button).to_be_visible()
    screenshot("button")
    editor.button.click()
    rows = editor.dialog.get_by_role("listitem")
    stitch = rows.filter(has_text=STITCH.name)
    expect(stitch).to_contain_text("5.2 GB")
    expect(stitch).to_contain_text(STITCH.licence)
    editor.dialog.get_by_role("checkbox", name=catalog.SDXL.name).uncheck()
    screenshot("offer")
    assert hub.starts == []

    hub.faults = {STITCH.name: ["slow"], VAE.name: ["refused"]}
    editor.dialog.get_by_role("button", name="Download").click()
    expect(stitch).to_contain_text("2 MB of 4 MB", timeout=20_000)
    expect(rows.filter(has_text=VISION.name)).to_contain_text("Downloaded")
    expect(rows.filter(has_text=VAE.name)).to_contain_text("the hub refused it")
    stitch.scroll_into_view_if_needed()
    screenshot("progress")

    editor.start()
    editor.load("murestitch-styled")
    listen()
    editor.button.click()
    expect(stitch).to_contain_text("2 MB of 4 MB")
    editor.dialog.get_by_role("button", name="Stop").click()
    expect(stitch).to_contain_text("Stopped at 2 MB")
    hub.faults = {}
    hub.go_on.set()
    assert not any(path_of(server, file).exists() for file in (STITCH, catalog.SDXL))

    before = editor.prompt()
    editor.dialog.get_by_role("button", name="Download").click()
    expect(editor.dialog).to_contain_text("has all of", timeout=20_000)
    editor.page.keyboard.press("Escape")
    expect(editor.dialog).to_be_hidden()
    expect(editor.button).to_be_hidden()
    assert len([start for start in hub.starts if start > HALF / 2]) == 1
    # The hub has other names for the last two.
    assert all(path_of(server, file).read_bytes() == CONTENT for file in (STITCH, VISION, catalog.CANNY))
    assert editor.js("return window.heard") > 0
    editor.page.wait_for_function(
        """(name) => app.rootGraph.nodes.some((node) => node.type === "MagicInsertLoadMureStitch"
            && node.widgets[0].options.values.includes(name) && !node.has_errors)""",
        arg=STITCH.name,
    )
    assert editor.prompt() == before
    screenshot("done")


def test_the_button_follows_the_graph_into_subgraphs(editor):
    add_loader(editor, "VAELoader", VAE)
    expect(editor.button).to_be_visible()
    editor.js("find('VAELoader').mode = 4")  # bypassed
    expect(editor.button).to_be_hidden()
    editor.js(
        """find('VAELoader').mode = 0;
        const { node } = app.rootGraph.convertToSubgraph(new Set([find('VAELoader')]));
        app.rootGraph.convertToSubgraph(new Set([node])).node.title = 'Outer';"""
    )
    expect(editor.button).to_be_visible()
    editor.js("app.rootGraph.add(LiteGraph.createNode('MagicInsertScore'))")
    editor.js("await (await import('/extensions/magic-insert/downloads.js')).openDownloads()")
    scorers = [name for name in catalog.SCORERS if name != "dinov2-small"]
    expect(editor.dialog.locator("b")).to_have_text([VAE.name, *scorers])
    editor.page.keyboard.press("Escape")
    editor.js("app.rootGraph.remove(find('Score')); find('Outer').mode = 2")  # muted
    expect(editor.button).to_be_hidden()


def test_a_widget_that_a_subgraph_shows_outside_counts_by_its_outer_value(editor):
    add_loader(editor, "VAELoader", VAE)
    editor.js(
        """const { node, subgraph } = app.rootGraph.convertToSubgraph(new Set([find('VAELoader')]));
        node.title = 'Outer';
        const inner = subgraph.nodes[0];
        subgraph.addInput('vae_name', 'COMBO').connect(inner.inputs[0], inner);"""
    )
    editor.page.wait_for_function("app.rootGraph.nodes[0].widgets?.length")
    editor.set("Outer", vae_name="my own.safetensors")
    expect(editor.button).to_be_hidden()
    editor.set("Outer", vae_name=VAE.name)
    expect(editor.button).to_be_visible()


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("refused", "set HF_TOKEN"),
        ("gone", "the hub does not have it"),
        ("unreachable", "could not be reached"),
        ("damaged", "arrived damaged"),
        ("huge", "GB free"),
    ],
)
def test_a_failure_is_named_and_the_next_model_still_arrives(fault, reason, server, hub):
    hub.faults[VAE.name] = [fault]
    server.request(f"{ROUTE}/download", {"names": [VAE.name, "sam2.1-hiera-tiny"]})
    job_when(server, "sam2.1-hiera-tiny", lambda job: job["state"] == "finished")
    assert reason in job_when(server, VAE.name, lambda job: job["state"] == "failed")["error"]
    assert [path_of(server, file).exists() for file in (VAE, *catalog.SAM)] == [False, True, True]


def test_asking_twice_downloads_once(server, hub):
    hub.faults[VAE.name] = ["slow"]
    for _ in range(2):
        server.request(f"{ROUTE}/download", {"names": [VAE.name, VAE.name]})
        job_when(server, VAE.name, lambda job: job["done"])
    hub.go_on.set()
    job_when(server, VAE.name, lambda job: job["state"] == "finished")
    assert (hub.starts, path_of(server, VAE).read_bytes()) == ([0], CONTENT)


def test_only_json_with_names_of_the_catalog_starts_anything(server, hub):
    good = f'{{"names": ["{VAE.name}"]}}'.encode()
    for body, kind, status in (
        (good, "text/plain", 415),
        (b"{", "application/json", 400),
        (b"[]", "application/json", 400),
        (good.replace(b"[", b"").replace(b"]", b""), "application/json", 400),
        (good.replace(b"]", b', "../other.safetensors"]'), "application/json", 400),
        (b'{"names": [{"path": "other.safetensors"}]}', "application/json", 400),
    ):
        with pytest.raises(urllib.error.HTTPError) as refusal:
            server.fetch(f"{ROUTE}/download", body, kind)
        assert refusal.value.code == status
    with pytest.raises(urllib.error.HTTPError):
        server.fetch(f"{ROUTE}/download?names={VAE.name}")
    assert (hub.starts, path_of(server, VAE).exists()) == ([], False)
