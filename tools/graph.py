"""Writing one description of a workflow in ComfyUI's two formats."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ..models.catalog import FILES
from .layout import Box, Group, Row, arrange

WIDGETS = ("INT", "FLOAT", "STRING", "BOOLEAN", "COMBO")
NOTE = "MarkdownNote"
COLOURS = {Row.STEPS: "#7db9e8", Row.ADJUSTMENTS: "#8fc79f", Row.MACHINERY: "#a8a8a8"}


@dataclass(frozen=True)
class Output:
    node: Node
    slot: int


@dataclass
class Node:
    id: int
    kind: str
    title: str
    definition: dict[str, Any]
    given: dict[str, Any]
    group: Group

    def __getitem__(self, name: str) -> Output:
        return Output(self, [known.lower() for known in self.definition["output_name"]].index(name))

    def fields(self) -> dict[str, tuple[str, dict[str, Any]]]:
        """Type and options of each input, in the frontend's order."""
        inputs = self.definition["input"]
        return {
            name: ("COMBO", {"options": kind, **dict(*rest)})
            if isinstance(kind, list)
            else (kind, dict(*rest))
            for name, (kind, *rest) in (inputs.get("required", {}) | inputs.get("optional", {})).items()
        }

    def values(self) -> dict[str, Any]:
        widgets = {
            name: options for name, (kind, options) in self.fields().items() if _is_widget(kind, options)
        }
        typed = {name: value for name, value in self.given.items() if name not in self.links()}
        return {
            name: typed[name] if name in typed else _default(options) for name, options in widgets.items()
        }

    def links(self) -> dict[str, Output]:
        return {name: value for name, value in self.given.items() if isinstance(value, Output)}


@dataclass
class Graph:
    """Ids follow the order in which nodes are added, wherever they are shown."""

    definitions: dict[str, Any]  # a server's /object_info
    nodes: list[Node] = field(default_factory=list)
    machinery: str = ""  # the title of the group that `add` fills

    def add(self, kind: str, title: str, /, **given: Any) -> Node:
        """A node that an artist need not open."""
        return self.show(Group(self.machinery), kind, title, **given)

    def show(self, group: Group, kind: str, title: str, /, **given: Any) -> Node:
        definition = (
            {"input": {}, "output": [], "output_name": []} if kind == NOTE else self.definitions[kind]
        )
        node = Node(len(self.nodes) + 1, kind, title, definition, given, group)
        if kind != NOTE and (unknown := given.keys() - node.fields().keys()):
            raise KeyError(f"{kind} has no input {unknown}")
        self.nodes.append(node)
        return node

    def api_format(self) -> dict[str, Any]:
        return {
            str(node.id): {
                "class_type": node.kind,
                "inputs": node.values()
                | {name: [str(to.node.id), to.slot] for name, to in node.links().items()},
                "_meta": {"title": node.title},
            }
            for node in self.nodes
            if node.kind != NOTE
        }

    def ui_format(self) -> dict[str, Any]:
        boxes, frames = arrange([(node.group, node.kind) for node in self.nodes])
        nodes = {node.id: _ui_node(node, box) for node, box in zip(self.nodes, boxes, strict=True)}
        links: list[list[Any]] = []
        for node in self.nodes:
            for slot, socket in enumerate(nodes[node.id]["inputs"]):
                if source := node.links().get(socket["name"]):
                    socket["link"] = len(links) + 1
                    nodes[source.node.id]["outputs"][source.slot]["links"].append(socket["link"])
                    links.append([socket["link"], source.node.id, source.slot, node.id, slot, socket["type"]])
        steps = [frame for group, frame in frames.items() if group.row == Row.STEPS]
        return {
            "last_node_id": len(nodes),
            "last_link_id": len(links),
            "nodes": list(nodes.values()),
            "links": links,
            "groups": _ui_groups(frames),
            "config": {},
            "extra": {
                "magic_insert_steps": max(x + width for x, _, width, _ in steps)
            },  # see web/templates.js
            "version": 0.4,
        }


def _is_widget(kind: str, options: dict[str, Any]) -> bool:
    return kind in WIDGETS and not options.get("forceInput")


def _default(options: dict[str, Any]) -> Any:
    return options["default"] if "default" in options else options.get("options", [""])[0]


def _ui_node(node: Node, box: Box) -> dict[str, Any]:
    values = [node.given["text"]] if node.kind == NOTE else []
    for name, value in node.values().items():
        options = node.fields()[name][1]
        # The frontend adds a widget of its own after these.
        values += [
            value,
            *["fixed"] * bool(options.get("control_after_generate")),
            *["image"] * ("image_upload" in options),
        ]
    # ComfyUI's own links take only safetensors, and the browser saves each under the hub's name for it.
    named = [FILES[value] for value in node.values().values() if value in FILES]
    files = [file for file in named if file.name.endswith(".safetensors") and not file.rename]
    properties: dict[str, Any] = {"Node name for S&R": node.kind}
    if files:
        properties["models"] = [
            {"name": file.name, "url": file.url, "directory": file.folder} for file in files
        ]
    outputs = zip(node.definition["output_name"], node.definition["output"], strict=True)
    return {
        "id": node.id,
        "type": node.kind,
        "title": node.title,
        "pos": box[:2],
        "size": box[2:],
        "flags": {"collapsed": True} if node.group.row == Row.MACHINERY else {},
        "order": node.id - 1,
        "mode": 0,
        "inputs": [
            {"name": name, "type": kind, "link": None}
            | ({"widget": {"name": name}} if name in node.values() else {})
            for name, (kind, _) in sorted(node.fields().items(), key=lambda field: field[0] in node.values())
            if name not in node.values() or name in node.links()
        ],
        # Core's output nodes have sockets only on newer hosts, where the frontend adds them.
        "outputs": [
            {"name": name, "type": kind, "links": []}
            for name, kind in outputs
            if node.kind.startswith("MagicInsert") or not node.definition.get("output_node")
        ],
        "properties": properties,
        "widgets_values": values,
    }


def _ui_groups(frames: dict[Group, Box]) -> list[dict[str, Any]]:
    """The steps come first, and are numbered. The note's group is not a step."""
    return [
        {
            "id": index + 1,
            "title": f"{index}. {group.title}" if index and group.row == Row.STEPS else group.title,
            "bounding": frame,
            "color": COLOURS[group.row],
            "font_size": 22,
        }
        for index, (group, frame) in enumerate(frames.items())
    ]
