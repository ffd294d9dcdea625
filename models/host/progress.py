"""Showing progress on the running node, and noticing Cancel."""

import json
from collections.abc import Mapping
from typing import Any

from comfy import model_management
from comfy.utils import ProgressBar
from comfy_execution.utils import get_executing_context


def show(done: int, total: int, text: str = "", more: Mapping[str, Any] | None = None) -> None:
    """Raises ComfyUI's own exception if the user has cancelled.

    `text` and `more` go to the node's panel. The host's own text and preview would outlast the run.
    """
    model_management.throw_exception_if_processing_interrupted()
    ProgressBar(total).update_absolute(done, total)
    if text and (context := get_executing_context()):
        from server import PromptServer

        output = {"magic_insert": [json.dumps({"note": text, "running": True, **(more or {})})]}
        event = {"node": context.node_id, "prompt_id": context.prompt_id, "output": output}
        PromptServer.instance.send_sync("magic_insert.progress", event, PromptServer.instance.client_id)


def stop_if_cancelled() -> None:
    """Unlike the host's own check it leaves Cancel standing, so that every thread sees it."""
    if model_management.processing_interrupted():
        raise model_management.InterruptProcessingException


def is_running() -> bool:
    """Whether a workflow is running or queued."""
    from server import PromptServer

    return PromptServer.instance.prompt_queue.get_tasks_remaining() > 0
