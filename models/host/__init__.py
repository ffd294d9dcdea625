"""Every use of ComfyUI's internals. These modules are what a ComfyUI update can break."""
