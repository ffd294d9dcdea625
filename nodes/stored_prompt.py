from pathlib import Path
from typing import Any

from comfy_api.latest import io

from ..models.host import stored_prompts
from .base import Menu, Node, schema


class StoredPrompt(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "MagicInsertStoredPrompt",
            "Stored Prompt",
            Menu.FILES,
            "CLIP Text Encode, but it keeps the result, so the text encoder is loaded only for a new prompt.",
            [
                io.Clip.Input("clip", lazy=True, tooltip="Straight from the text encoder's loader."),
                io.String.Input("text", default="", multiline=True, tooltip="The prompt."),
            ],
            [io.Conditioning.Output(display_name="conditioning", tooltip="The encoded prompt.")],
            hidden=[io.Hidden.dynprompt, io.Hidden.unique_id],
        )

    @classmethod
    def _file(cls, text: str) -> Path | None:
        graph = cls.hidden.dynprompt
        source, _ = graph.get_node(cls.hidden.unique_id)["inputs"]["clip"]
        return stored_prompts.file_for(graph.get_node(source), text)

    @classmethod
    def check_lazy_status(cls, clip: Any, text: str) -> list[str]:
        return [] if stored_prompts.load(cls._file(text)) else ["clip"]

    @classmethod
    def run(cls, clip: Any, text: str) -> io.NodeOutput:
        if clip is None:
            return io.NodeOutput(stored_prompts.load(cls._file(text)))
        conditioning = clip.encode_from_tokens_scheduled(clip.tokenize(text))
        stored_prompts.save(cls._file(text), conditioning)
        return io.NodeOutput(conditioning)
