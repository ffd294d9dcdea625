"""The model files that the example workflows use."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ModelFile:
    name: str
    folder: str  # under ComfyUI's `models`
    repository: str
    path: str

    @property
    def url(self) -> str:
        return f"https://huggingface.co/{self.repository}/resolve/main/{self.path}"

    def command(self, folder: Path) -> str:
        return f'curl -fL --create-dirs -o "{folder / self.name}" {self.url}'


def _hosted(folder: str, repository: str, path: str, name: str = "") -> ModelFile:
    return ModelFile(name or path.rpartition("/")[2], folder, repository, path)


SDXL = _hosted("checkpoints", "stabilityai/stable-diffusion-xl-base-1.0", "sd_xl_base_1.0.safetensors")
STYLE_ADAPTER = _hosted("ipadapter", "h94/IP-Adapter", "sdxl_models/ip-adapter_sdxl_vit-h.safetensors")
CLIP_VISION = _hosted(
    "clip_vision",
    "h94/IP-Adapter",
    "models/image_encoder/model.safetensors",
    "CLIP-ViT-H-14-laion2B-s32B-b79K.safetensors",
)
CANNY = _hosted(
    "controlnet",
    "xinsir/controlnet-canny-sdxl-1.0",
    "diffusion_pytorch_model_V2.safetensors",
    "controlnet-canny-sdxl-1.0_V2.safetensors",
)
MATTING = _hosted("background_removal", "Comfy-Org/BiRefNet", "background_removal/birefnet.safetensors")

FILES = {file.name: file for file in (SDXL, STYLE_ADAPTER, CLIP_VISION, CANNY, MATTING)}
