// The door display: advice and challenge prompts in large type.
import { callApi, loadToken, startPolling } from "./api.js";
import { createElement as h } from "./dom.js";
import { createIcon } from "./icons.js";

const POLL_INTERVAL_MS = 120, TIMEOUT_MS = 1500;
const PROMPTS = { left: "Turn left", right: "Turn right", center: "Look straight at the camera" };
const FAULTS = ["no_camera", "frozen", "error"];
const cameraName = new URLSearchParams(location.search).get("camera");
let renderedKey;

/** Returns [tone, icon, headline, detail] for a camera's display state. */
function describeState(state) {
  if (!state) return ["warning", "warning", "Unknown camera", "Get a new link from the console."];
  if (state.prompt) return ["prompt", state.prompt, PROMPTS[state.prompt], ""];
  if (FAULTS.includes(state.reason)) return ["warning", "warning", "Out of service", state.advice];
  if (state.reason === "live") {
    return state.answered ? ["good", "check", "Check passed", ""] : ["idle", "face", "Ready", ""];
  }
  if (state.answered || state.reason === "spoof") return ["bad", "cross", "Not accepted", state.advice];
  const [headline, ...rest] = state.advice.split(". ");
  return ["idle", "face", headline.replace(/\.$/, ""), rest.join(". ")];
}

function render([tone, icon, headline, detail]) {
  const key = [tone, headline, detail].join();
  if (key === renderedKey) return;
  renderedKey = key;
  document.body.className = tone;
  document.querySelector("main").replaceChildren(createIcon(icon), h("h1", headline), h("p", detail));
}

function keepScreenOn() {
  navigator.wakeLock?.request().catch(() => {});
}

loadToken("edged-display-token");
startPolling(
  async () => {
    const states = await callApi("GET", "display", { timeout: TIMEOUT_MS });
    render(describeState(states.find(state => state.name === (cameraName ?? state.name))));
  },
  POLL_INTERVAL_MS,
  { onError: () => render(["warning", "warning", "No connection", "Trying again…"]) },
);
keepScreenOn();
document.addEventListener("visibilitychange", keepScreenOn);
document.addEventListener("click", () => document.documentElement.requestFullscreen?.().catch(() => {}));
