// Drag to draw, move or resize a zone. Arrow keys move it, and resize it with Shift.
import { createElement as h } from "./dom.js";
import { setBounds } from "./viewer.js";

const MIN_SIDE = 0.05, KEY_STEP = 0.02;
const DEFAULT_ZONE = [0.2, 0.1, 0.6, 0.8];
const CORNERS = [[0, 0], [1, 0], [0, 1], [1, 1]];
const KEY_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const clamp = (value, min, max) => Math.min(Math.max(value, min), max);

function clampZone([x, y, width, height]) {
  const [clampedWidth, clampedHeight] = [width, height].map(side => clamp(side, MIN_SIDE, 1));
  const zone = [clamp(x, 0, 1 - clampedWidth), clamp(y, 0, 1 - clampedHeight), clampedWidth, clampedHeight];
  return zone.map(value => Math.round(value * 1000) / 1000);
}

/** Adds the editor to `stage`. A zone is [x, y, width, height] in fractions of the picture. */
export function openZoneEditor(stage, initialZone) {
  const handles = CORNERS.map(() => h("i.handle"));
  const box = h("div.zone.editable", { tabIndex: 0, role: "group", "aria-label": "Zone" }, handles);
  const surface = stage.appendChild(h("div.zone-editor", box));
  let zone;

  function setZone(value) {
    zone = clampZone(value);
    setBounds(box, zone);
  }

  function getPoint({ clientX, clientY }) {
    const { x, y, width, height } = surface.getBoundingClientRect();
    return [clamp((clientX - x) / width, 0, 1), clamp((clientY - y) / height, 0, 1)];
  }

  surface.onpointerdown = start => {
    const [x, y, width, height] = zone, [startX, startY] = getPoint(start);
    const corner = CORNERS[handles.indexOf(start.target)];
    const [anchorX, anchorY] = corner ? [x + (1 - corner[0]) * width, y + (1 - corner[1]) * height] : [startX, startY];
    const isMove = start.target === box;
    surface.setPointerCapture(start.pointerId);
    surface.onpointermove = move => {
      const [pointX, pointY] = getPoint(move);
      setZone(isMove
        ? [x + pointX - startX, y + pointY - startY, width, height]
        : [Math.min(anchorX, pointX), Math.min(anchorY, pointY), Math.abs(pointX - anchorX), Math.abs(pointY - anchorY)]);
    };
  };
  surface.onpointerup = surface.onpointercancel = () => (surface.onpointermove = null);
  box.onkeydown = event => {
    const direction = KEY_DIRECTIONS[event.key];
    if (!direction) return;
    event.preventDefault();
    const change = event.shiftKey ? [0, 0, ...direction] : [...direction, 0, 0];
    setZone(zone.map((value, index) => value + KEY_STEP * change[index]));
  };

  setZone(initialZone ?? DEFAULT_ZONE);
  stage.scrollIntoView({ block: "nearest" });
  box.focus({ preventScroll: true });
  return { getZone: () => zone, close: () => surface.remove() };
}
