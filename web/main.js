import { app } from "../../scripts/app.js";
import { boxTool } from "./box.js";
import { linkDenoise } from "./denoise.js";
import { addFolder } from "./folder.js";
import { lightTool } from "./light.js";
import { addNote, fillInPrefix } from "./note.js";
import { addPairs } from "./pairs.js";
import { addCandidates } from "./pick.js";
import { placeTool } from "./place.js";
import { selectTool } from "./select.js";
import { addStage } from "./stage.js";
import { addSubject, addTraining } from "./training.js";

const STAGES = {
  MagicInsertSelectSubject: { label: "Subject selection", tool: selectTool, size: [420, 620] },
  MagicInsertSelectForeground: { label: "Foreground selection", tool: selectTool, size: [420, 520] },
  MagicInsertDeshadowPaste: { label: "Subject placement", tool: placeTool, size: [440, 680] },
  MagicInsertCastShadow: { label: "Light direction", tool: lightTool, size: [440, 820] },
  MagicInsertSuggestPose: { label: "Pose spot", tool: placeTool, size: [440, 600] },
  MagicInsertMureStitchMultiRef: { label: "Object box", tool: boxTool, size: [440, 800] },
};

const PANELS = {
  MagicInsertPickBest: addCandidates,
  MagicInsertLoadPictures: addFolder,
  MagicInsertFilterPairs: addPairs,
  MagicInsertLoadSubject: addSubject,
  MagicInsertPersonalizeSubject: addTraining,
  MagicInsertAdaptInsertModel: addTraining,
  MagicInsertMureStitchFinetune: addTraining,
};

const NOTED = ["BootstrappedInsert", "LayersFromEdit", "Restyle", "MakePairs", "SaveLayers"].map((name) => `MagicInsert${name}`);

app.registerExtension({
  name: "MagicInsert.Stage",
  nodeCreated(node) {
    if (NOTED.includes(node.comfyClass)) addNote(node);
    PANELS[node.comfyClass]?.(node);
    if (node.comfyClass?.startsWith("MagicInsertSave")) fillInPrefix(node);
    linkDenoise(node);
    const stage = STAGES[node.comfyClass];
    if (!stage) return;
    addStage(node, stage.label, stage.tool(node));
    node.setSize(stage.size); // a saved workflow then puts its own size back
  },
});
