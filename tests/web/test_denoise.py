"""`denoise` and `auto_denoise` in the page."""

import pytest

from magic_insert.commands.workflows import inputs_of

TITLE = "Bootstrapped Insert"


@pytest.fixture(scope="module")
def frontend(server):
    return server


def queued(session):
    inputs = inputs_of(session.prompt(), TITLE)
    return inputs["denoise"], inputs["auto_denoise"]


@pytest.mark.parametrize(("saved", "opened"), [(0, (1, True)), (0.5, (0.5, False)), (1, (1, False))])
def test_a_workflow_from_before_auto_denoise_means_what_it_meant(saved, opened, session):
    values = [0, 4, 1, "euler", "auto", saved, 0, 0]
    node = {"id": 1, "type": "MagicInsertBootstrappedInsert", "title": TITLE, "widgets_values": values}
    node |= {"pos": [0, 0], "size": [360, 600], "flags": {}, "order": 0, "mode": 0, "properties": {}}
    workflow = {"last_node_id": 1, "last_link_id": 0, "nodes": [node], "links": [], "version": 0.4}
    session.js("await app.loadGraphData(it)", workflow)
    assert queued(session) == opened
    session.js("await app.loadGraphData(app.rootGraph.serialize())")
    assert queued(session) == opened


def test_a_chosen_denoise_is_used(session):
    session.load("generated-shadow")
    assert queued(session) == (1, True)
    session.js(
        """const node = find(it), widget = node.widgets.find((each) => each.name === "denoise");
        widget.setValue(0.5, { node, canvas: app.canvas });""",
        TITLE,
    )
    assert queued(session) == (0.5, False)
    assert session.our_errors == []
