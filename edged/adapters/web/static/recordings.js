// The label form and the list of a camera's recordings, for the Calibrate page.
import { callApi } from "./api.js";
import { createElement as h } from "./dom.js";
import { formatCount } from "./text.js";
import {
  confirmAction, createBadge, createButton, createEmptyState, createField, createSelect, loadImage, runAction,
  showDialog, showToast,
} from "./widgets.js";

const KINDS = [["live", "A live person"], ["spoof", "An attack"]];
const ATTACKS = ["print", "phone", "tablet", "monitor"];
let formCount = 0;

export const getTitle = ({ kind, person, attack }) => (kind === "live" ? person : attack) || "Unlabelled";

/** The fields of a recording's label. */
export function createLabelForm() {
  const suggestions = h("datalist", { id: `attacks-${++formCount}` }, ATTACKS.map(attack => new Option(attack)));
  const kind = createSelect(KINDS, { onchange: showFields });
  const person = h("input", { maxLength: 40, placeholder: "Name", autocomplete: "off" });
  const attack = h("input", { maxLength: 40, placeholder: "print, phone…", autocapitalize: "off", list: suggestions.id });
  const [personField, attackField] = [createField("Person", person), createField("Attack type", attack)];

  function showFields() {
    person.required = attackField.hidden = kind.value === "live";
    attack.required = personField.hidden = kind.value !== "live";
  }

  function setLabel(label) {
    [kind.value, person.value, attack.value] = [label.kind, label.person, label.attack];
    showFields();
  }

  showFields();
  return {
    fields: [createField("In view", kind), personField, attackField, suggestions],
    getLabel: () => ({ kind: kind.value, ...(kind.value === "live" ? { person: person.value } : { attack: attack.value }) }),
    setLabel,
  };
}

async function reviewRecording(camera, recording, onChange) {
  const path = `cameras/${camera}/recordings`, query = { id: recording.id };
  const image = h("img.frame", { alt: "A recorded frame" });
  const slider = h("input", { type: "range", max: recording.frames - 1, value: 0, oninput: () => runAction(showFrame) });
  const showFrame = () => loadImage(image, `${path}/frame`, { ...query, index: slider.value });
  const form = createLabelForm();
  form.setLabel(recording);
  await showFrame();
  const choice = await showDialog(
    `Review: ${getTitle(recording)}`,
    [image, createField(`Frame (${recording.frames} in all)`, slider), h("div.filters", form.fields)],
    [["save", "Save", "primary"], ["", "Cancel"], ["delete", "Delete", "danger"]],
  );
  if (choice === "save") {
    await callApi("PATCH", path, { query, body: form.getLabel() });
    showToast("Label saved");
  } else if (choice === "delete") {
    if (!await confirmAction("Delete this recording?", "Its frames are removed from the device.", "Delete", "danger")) return;
    await callApi("DELETE", path, { query });
    showToast("Recording deleted");
  }
  if (choice) await onChange();
}

/** `suspectIds` are the recordings that validation called mislabelled. */
export function renderRecordings(camera, { recordings, recommended_frames: recommendedFrames }, suspectIds, onChange) {
  if (!recordings.length) return createEmptyState("camera", "No recordings yet", "Each recording appears here for review.");
  return h("div.recordings", recordings.map(recording => {
    const image = h("img", { alt: "" }), isLive = recording.kind === "live";
    loadImage(image, `cameras/${camera}/recordings/frame`, { id: recording.id, index: recording.frames >> 1 }).catch(() => {});
    return createButton("recording", [
      image,
      h("span.card-title", h("strong", getTitle(recording)), createBadge(isLive ? "good" : "bad", isLive ? "Live" : "Attack")),
      h("span.hint", formatCount(recording.frames, "frame"), recording.frames < recommendedFrames && " (few)"),
      suspectIds.includes(recording.id) && createBadge("warning", "Check the label"),
    ], () => reviewRecording(camera, recording, onChange));
  }));
}
