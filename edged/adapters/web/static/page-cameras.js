// Cameras: the picture, the verdict, the health, and rotation, flip and zone.
import { callApi } from "./api.js";
import { bindRenderer, createElement as h } from "./dom.js";
import { createIcon } from "./icons.js";
import { createScoreTrace } from "./score-trace.js";
import { VERDICT_TONES, capitalize, describeWarning, formatCode } from "./text.js";
import { createViewer } from "./viewer.js";
import {
  confirmAction, createBadge, createButton, createCard, createFactList, createHealthBadge, createNotice, showToast,
} from "./widgets.js";
import { openZoneEditor } from "./zone-editor.js";

const ROTATIONS = [0, 90, 180, 270];

function renderVerdict(verdict, reason, advice) {
  if (!verdict) return h("div.verdict.neutral", h("strong", "No verdict"), h("p", "edged does not answer."));
  const detail = { live: "Every face in view is live.", spoof: "A photo or a screen is in view." }[verdict] ?? advice;
  return h(`div.verdict.${VERDICT_TONES[verdict]}`,
    h("strong", { id: "verdict" }, capitalize(verdict)),
    reason !== verdict && h("span", { id: "reason" }, formatCode(reason)),
    h("p", detail));
}

function renderFacts(info, assurance) {
  return createFactList([
    ["Assurance", createBadge(assurance === "passive" ? "neutral" : "good", capitalize(assurance))],
    ["Health", createHealthBadge(info)],
    ["Frame rate", info.fps ? `${Math.round(info.fps)} frames/s` : "–"],
    ["Model", h("code", info.model)],
  ]);
}

function renderNotices(name, warnings, isCalibrated) {
  return [
    warnings.map(code => createNotice("warning", describeWarning(code))),
    !isCalibrated && createNotice("warning", "This camera is not calibrated, so a door opens only after a challenge. ",
      h("a", { href: `#/calibrate/${name}` }, "Calibrate it")),
  ];
}

export function renderCameras({ camera, signal }) {
  const [verdict, facts, notices, toolbar] = [h("div", { role: "status" }), h("div"), h("div.stack"), h("div.toolbar")];
  const [showVerdict, showFacts, showNotices, showToolbar] = [
    bindRenderer(verdict, renderVerdict), bindRenderer(facts, renderFacts),
    bindRenderer(notices, renderNotices), bindRenderer(toolbar, renderToolbar),
  ];
  const trace = createScoreTrace();
  let info, editor;

  const viewer = createViewer(camera, signal, preview => {
    showVerdict(preview?.verdict, preview?.reason, preview?.advice);
    trace.addPoint(preview?.score ?? null, preview?.verdict);
    facts.hidden = notices.hidden = toolbar.hidden = !preview;
    if (!preview) return;
    info = preview.camera;
    showFacts(info, preview.assurance);
    showNotices(camera, info.warnings, info.calibrated);
    updateToolbar();
  });

  function updateToolbar() {
    showToolbar(info.rotate, info.flip, Boolean(info.zone), Boolean(editor));
  }

  function setEditor(value) {
    editor?.close();
    editor = value;
    updateToolbar();
  }

  async function saveSettings(body) {
    info = await callApi("PATCH", `cameras/${camera}`, { body });
    setEditor(null);
    showToast("Saved");
  }

  async function saveOrientation(body) {
    const text = "The calibration holds only for the present rotation and flip. " +
      "This camera will not open a door without a challenge until you restore them or calibrate again.";
    if (!info.calibrated || await confirmAction("Suspend the calibration?", text, "Change")) await saveSettings(body);
  }

  function renderToolbar(rotate, flip, hasZone, isEditing) {
    if (isEditing) {
      return [
        h("p.hint", "Drag the box or its corners. Faces outside it are ignored."),
        createButton("primary", "Save zone", () => saveSettings({ zone: editor.getZone() })),
        hasZone && createButton("", "Remove zone", () => saveSettings({ zone: null })),
        createButton("", "Cancel", () => setEditor(null)),
      ];
    }
    return [
      h("div.segments", { role: "group", "aria-label": "Rotation" }, ROTATIONS.map(degrees =>
        createButton("", `${degrees}°`, () => degrees === rotate || saveOrientation({ rotate: degrees }),
          { ariaPressed: degrees === rotate, title: `Rotate by ${degrees} degrees clockwise` }))),
      createButton("", [createIcon("flip"), "Flip"], () => saveOrientation({ flip: !flip }), { ariaPressed: flip }),
      createButton("", [createIcon("zone"), hasZone ? "Edit zone" : "Set zone"],
        () => setEditor(openZoneEditor(viewer.stage, info.zone))),
    ];
  }

  return h("div.columns",
    h("section.card.media", viewer.element, toolbar),
    h("div.stack", createCard("", verdict, trace.element, facts), notices));
}
