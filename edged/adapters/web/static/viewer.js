// A camera's picture, with its face boxes and its zone.
import { callApi, startPolling } from "./api.js";
import { bindRenderer, createElement as h, setChildren } from "./dom.js";
import { VERDICT_TONES, formatCode } from "./text.js";
import { createEmptyState } from "./widgets.js";

const POLL_INTERVAL_MS = 90, TIMEOUT_MS = 3000;

/** Positions `element` by [x, y, width, height], in fractions of its parent. */
export function setBounds(element, fractions) {
  const [left, top, width, height] = fractions.map(fraction => `${100 * fraction}%`);
  Object.assign(element.style, { left, top, width, height });
}

/** Calls `onPreview` with each preview, or with null if none arrives. `stage` fits the picture. */
export function createViewer(camera, signal, onPreview) {
  const canvas = h("canvas", { role: "img", "aria-label": `Picture of ${camera}` });
  const [faces, zone, placeholder] = [h("div.faces"), h("div.zone", { hidden: true }), h("div.placeholder")];
  const stage = h("div.stage", canvas, zone, faces);
  const showPlaceholder = bindRenderer(placeholder, (title, text) => title && createEmptyState("camera", title, text));

  function clearPicture(title, text) {
    stage.classList.add("blank");
    faces.replaceChildren();
    showPlaceholder(title, text);
  }

  function createFaceBox({ box: [x, y, width, height], verdict, reason, score }) {
    const label = formatCode(reason) + (score === null ? "" : ` ${score.toFixed(2)}`);
    const element = h(`div.face.${VERDICT_TONES[verdict]}`, h("span", label));
    element.classList.toggle("at-top", y < 0.12 * canvas.height);
    element.classList.toggle("at-right", x > 0.6 * canvas.width);
    setBounds(element, [x / canvas.width, y / canvas.height, width / canvas.width, height / canvas.height]);
    return element;
  }

  async function drawPicture(preview) {
    const image = h("img", { src: `data:image/jpeg;base64,${preview.jpeg}` });
    await image.decode();
    [canvas.width, canvas.height] = [image.width, image.height];
    canvas.getContext("2d").drawImage(image, 0, 0);
    stage.style.setProperty("--aspect", image.width / image.height);
    stage.classList.remove("blank");
    showPlaceholder();
    setChildren(faces, preview.faces.map(createFaceBox));
    zone.hidden = !preview.camera.zone;
    if (preview.camera.zone) setBounds(zone, preview.camera.zone);
  }

  async function update() {
    const preview = await callApi("GET", `cameras/${camera}/preview`, { timeout: TIMEOUT_MS });
    if (preview.jpeg) await drawPicture(preview);
    else if (preview.camera.health) clearPicture("No picture", preview.advice);
    else clearPicture("Starting the camera…", "");
    onPreview(preview);
  }

  function onError() {
    clearPicture("No connection", "The picture returns when edged answers.");
    onPreview(null);
  }

  clearPicture("Connecting…", "");
  startPolling(update, POLL_INTERVAL_MS, { signal, onError });
  return { element: h("div.viewer", stage, placeholder), stage };
}
