"""Schemas, tooltips and wiring. The maths is in `models` and `compositing`."""

from comfy import model_management
from comfy_api.latest import ComfyExtension, io

from ..compositing.device import draw_on
from ..models.catalog import SCORE_FOLDER, SELECTION_FOLDER
from ..models.host import folders
from . import download_routes, routes, samples, select_route
from .adapt import AdaptInsertModel
from .effects import CastShadow, Harmonize
from .from_edit import LayersFromEdit
from .insert import BootstrappedInsert
from .layers import Flatten, SplitLayers
from .load_pictures import LoadPicture, LoadPictures
from .murestitch import LoadMureStitch, MureStitchFinetune, MureStitchMultiRef
from .pairs import FilterPairs, LoadPairs, MakePairs, PairPrompts
from .paste import DeshadowPaste
from .pick import PickBest
from .portrait import SubjectPortrait
from .pose import PosePrompt, SuggestPose
from .restyle import Restyle
from .save import SaveLayers, SavePicture
from .score import Score
from .select import SelectForeground, SelectSubject
from .stored_prompt import StoredPrompt
from .style import StyleAligned, StyleInject
from .subject import LoadSubject, PersonalizeSubject

NODES: list[type[io.ComfyNode]] = [
    SelectSubject,
    SelectForeground,
    PersonalizeSubject,
    LoadSubject,
    StyleInject,
    StyleAligned,
    SubjectPortrait,
    PickBest,
    Restyle,
    DeshadowPaste,
    Harmonize,
    CastShadow,
    BootstrappedInsert,
    LayersFromEdit,
    Flatten,
    SplitLayers,
    SavePicture,
    SaveLayers,
    LoadPicture,
    LoadPictures,
    StoredPrompt,
    PairPrompts,
    MakePairs,
    LoadPairs,
    FilterPairs,
    AdaptInsertModel,
    LoadMureStitch,
    MureStitchFinetune,
    MureStitchMultiRef,
    SuggestPose,
    PosePrompt,
    Score,
]


class MagicInsert(ComfyExtension):
    def __init__(self) -> None:
        # Not in `on_load`, which older hosts never call.
        folders.register("ipadapter")
        folders.register(SCORE_FOLDER)
        folders.register(SELECTION_FOLDER)
        if (device := model_management.get_torch_device()).type == "cuda":  # others lack some filters
            draw_on(device)
        routes.register()
        select_route.register()
        download_routes.register()
        samples.register()

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return NODES
