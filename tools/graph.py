"""Writing one description of a workflow in ComfyUI's two formats."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ..models.catalog import FILES

WIDGETS = ("INT", "FLOAT", "STRING", "BOOLEAN", "COMBO")
GAP, TITLE, PADDING = 30, 30, 16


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
    position: tuple[int, int]
    size: tuple[int, int]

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
    """Nodes go down a column, columns go along a titled group, and groups go left to right."""

    definitions: dict[str, Any]  # a server's /object_info
    nodes: list[Node] = field(default_factory=list)
    groups: list[tuple[str, int]] = field(default_factory=list)  # title, and its first node
    _left: int = 0
    _top: int = 0
    _width: int = 0

    def group(self, title: str, width: int) -> None:
        self._left += GAP
        self.groups.append((title, len(self.nodes)))
        self.column(width)

    def column(self, width: int) -> None:
        self._left, self._top, self._width = self._left + self._width + GAP, 110, width

    def add(self, kind: str, title: str, height: int, /, **given: Any) -> Node:
        definition = (
            {"input": {}, "output": [], "output_name": []}
            if kind == "MarkdownNote"
            else self.definitions[kind]
        )
        node = Node(
            len(self.nodes) + 1,
            kind,
            title,
            definition,
            given,
            (self._left, self._top),
            (self._width, height),
        )
        if kind != "MarkdownNote" and (unknown := given.keys() - node.fields().keys()):
            raise KeyError(f"{kind} has no input {unknown}")
        self.nodes.append(node)
        self._top += height + TITLE + GAP
        return node

    def note(self, text: str, height: int) -> None:
        self.add("MarkdownNote", "Read me", height, text=text)

    def api_format(self) -> dict[str, Any]:
        return {
            str(node.id): {
                "class_type": node.kind,
                "inputs": node.values()
                | {name: [str(to.node.id), to.slot] for name, to in node.links().items()},
                "_meta": {"title": node.title},
            }
            for node in self.nodes
            if node.kind != "MarkdownNote"
        }

    def ui_format(self) -> dict[str, Any]:
        nodes = {node.id: _ui_node(node) for node in self.nodes}
        links: list[list[Any]] = []
        for node in self.nodes:
            for slot, socket in enumerate(nodes[node.id]["inputs"]):
                if source := node.links().get(socket["name"]):
                    socket["link"] = len(links) + 1
                    nodes[source.node.id]["outputs"][source.slot]["links"].append(socket["link"])
                    links.append([socket["link"], source.node.id, source.slot, node.id, slot, socket["type"]])
        ends = [first for _, first in self.groups[1:]] + [len(self.nodes)]
        groups = [
            _ui_group(title, self.nodes[first:end])
            for (title, first), end in zip(self.groups, ends, strict=True)
        ]
        return {
            "last_node_id": len(nodes),
            "last_link_id": len(links),
            "nodes": list(nodes.values()),
            "links": links,
            "groups": [{"id": index, **group} for index, group in enumerate(groups, 1)],
            "config": {},
            "extra": {},
            "version": 0.4,
        }


def _is_widget(kind: str, options: dict[str, Any]) -> bool:
    return kind in WIDGETS and not options.get("forceInput")


def _default(options: dict[str, Any]) -> Any:
    return options["default"] if "default" in options else options.get("options", [""])[0]


def _ui_node(node: Node) -> dict[str, Any]:
    values = [node.given["text"]] if node.kind == "MarkdownNote" else []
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
        "pos": node.position,
        "size": node.size,
        "flags": {},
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


def _ui_group(title: str, nodes: list[Node]) -> dict[str, Any]:
    left, top = nodes[0].position[0] - PADDING, nodes[0].position[1] - TITLE - 50
    right, bottom = (
        max(node.position[axis] + node.size[axis] for node in nodes) + PADDING for axis in (0, 1)
    )
    return {
        "title": title,
        "bounding": [left, top, right - left, bottom - top],
        "color": "#3f789e",
        "font_size": 24,
    }
