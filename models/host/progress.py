"""Showing progress on the running node, and noticing Cancel."""

from comfy import model_management
from comfy.utils import ProgressBar
from comfy_execution.utils import get_executing_context
from PIL import Image


def show(done: int, total: int, text: str = "", preview: Image.Image | None = None) -> None:
    """Raises ComfyUI's own exception if the user has cancelled."""
    model_management.throw_exception_if_processing_interrupted()
    ProgressBar(total).update_absolute(done, total, preview and ("JPEG", preview, max(preview.size)))
    if text and (context := get_executing_context()):
        from server import PromptServer

        server = PromptServer.instance
        server.send_progress_text(text, context.node_id, server.client_id)


def stop_if_cancelled() -> None:
    """Unlike the host's own check it leaves Cancel standing, so that every thread sees it."""
    if model_management.processing_interrupted():
        raise model_management.InterruptProcessingException


def is_running() -> bool:
    """Whether a workflow is running or queued."""
    from server import PromptServer

    return PromptServer.instance.prompt_queue.get_tasks_remaining() > 0
