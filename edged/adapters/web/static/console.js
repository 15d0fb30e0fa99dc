// The console's shell: navigation, the camera switcher and the connection banner.
import { ApiError, callApi, loadToken, signOut, startPolling } from "./api.js";
import { createElement as h, setChildren } from "./dom.js";
import { createIcon } from "./icons.js";
import { renderCalibrate } from "./page-calibrate.js";
import { renderCameras } from "./page-cameras.js";
import { renderDoor } from "./page-door.js";
import { renderHistory } from "./page-history.js";
import { renderStatus } from "./page-status.js";
import { createCard, createEmptyState, createSelect } from "./widgets.js";

const POLL_INTERVAL_MS = 2000;
// A page's render function takes { camera, devices, signal }; `signal` aborts when it is left.
const PAGES = {
  cameras: { title: "Cameras", icon: "camera", render: renderCameras, needsCamera: true },
  calibrate: { title: "Calibrate", icon: "face", render: renderCalibrate, needsCamera: true },
  door: { title: "Door display", icon: "display", render: renderDoor, needsCamera: true },
  history: { title: "History", icon: "history", render: renderHistory },
  status: { title: "Status", icon: "pulse", render: renderStatus },
};
let cameras, devices, camera, controller;

function renderPage() {
  if (!cameras) return;
  const [, requestedPage, requestedCamera] = location.hash.split("/");
  const pageName = Object.hasOwn(PAGES, requestedPage) ? requestedPage : "cameras";
  const page = PAGES[pageName];
  camera = [requestedCamera, camera].find(name => cameras.includes(name)) ?? cameras[0];
  controller?.abort();
  controller = new AbortController();
  document.title = `${page.title} · edged`;
  setChildren(document.querySelector("nav"), Object.entries(PAGES).map(([name, { title, icon }]) =>
    h("a", { href: `#/${name}`, ariaCurrent: name === pageName ? "page" : null }, createIcon(icon), title)));
  const content = page.needsCamera && !camera
    ? createCard("", createEmptyState("camera", "No cameras", "Add a [[camera]] table to edged.toml, and restart the service."))
    : page.render({ camera, devices, signal: controller.signal });
  const switcher = page.needsCamera && camera && createCameraSwitcher(pageName);
  setChildren(document.querySelector("main"), h("div.page-title", h("h1", page.title), switcher), content);
  document.getElementById("toasts").replaceChildren();
  scrollTo(0, 0);
}

function createCameraSwitcher(pageName) {
  if (cameras.length === 1) return h("span.camera-name", createIcon("camera"), camera);
  const select = createSelect(cameras.map(name => [name, name]), {
    "aria-label": "Camera",
    onchange: () => (location.hash = `#/${pageName}/${select.value}`),
  });
  select.value = camera;
  return select;
}

async function updateDevices() {
  const names = (await callApi("GET", "status", { timeout: 5000 })).devices.map(device => device.name);
  document.getElementById("offline").hidden = true;
  if (names.join() === devices?.join()) return;
  cameras = (await callApi("GET", "cameras")).map(({ name }) => name);
  devices = names;
  renderPage();
}

document.getElementById("sign-out").onclick = signOut;
addEventListener("hashchange", renderPage);
if (loadToken("edged-token")) {
  startPolling(updateDevices, POLL_INTERVAL_MS, {
    onError: error => (document.getElementById("offline").hidden = error instanceof ApiError),
  });
} else {
  signOut();
}
