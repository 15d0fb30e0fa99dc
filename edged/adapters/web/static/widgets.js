// Components that several pages share.
import { ApiError, callApi } from "./api.js";
import { createElement as h } from "./dom.js";
import { createIcon } from "./icons.js";
import { formatCode, formatSentence } from "./text.js";

const TOAST_MS = { good: 2500, bad: 7000 };
const TONE_ICONS = { good: "check", bad: "cross", warning: "warning" };

export function describeError(error) {
  return error instanceof ApiError ? renderCode(formatSentence(error.message)) : "edged does not answer.";
}

/** Returns `text` as nodes, with the parts between backticks as code. */
export function renderCode(text) {
  return text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));
}

export function showToast(text, tone = "good") {
  const toast = createNotice(tone, text);
  document.getElementById("toasts").replaceChildren(toast);
  setTimeout(() => toast.remove(), TOAST_MS[tone]);
}

/** Awaits `action` and shows its failure as a toast. */
export async function runAction(action) {
  try {
    await action();
  } catch (error) {
    showToast(describeError(error), "bad");
  }
}

/** A button that ignores clicks while its `action` runs. */
export function createButton(style, label, action, properties = {}) {
  const button = h(`button.${style}`, { type: "button", ...properties }, label);
  button.onclick = async () => {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    await runAction(action);
    button.ariaBusy = null;
  };
  return button;
}

export const createCard = (title, ...children) => h("section.card", title && h("h2", title), children);
export const createField = (label, control) => h("label.field", h("span", label), control);
export const createBadge = (tone, text) => h(`span.badge.${tone}`, text);
export const createNotice = (tone, ...children) =>
  h(`div.notice.${tone}`, createIcon(TONE_ICONS[tone]), h("div", children));
export const createEmptyState = (icon, title, text) =>
  h("div.empty", createIcon(icon), h("strong", title), h("p", text));

/** `options` is a list of [value, label]. */
export function createSelect(options, properties = {}) {
  return h("select", properties, options.map(([value, label]) => new Option(label, value)));
}

/** `facts` is a list of [term, value]; a fact without a value is left out. */
export function createFactList(facts) {
  const known = facts.filter(([, value]) => value);
  return h("dl.facts", known.map(([term, value]) => h("div", h("dt", term), h("dd", value))));
}

export function createHealthBadge({ health, warnings }) {
  if (health !== "ok") return createBadge(health ? "bad" : "neutral", formatCode(health ?? "starting"));
  return warnings.length ? createBadge("warning", "Needs attention") : createBadge("good", "Healthy");
}

/** Shows a modal dialog, and resolves to the value of the button that closed it. */
export function showDialog(title, content, buttons = [["", "Close"]]) {
  const actions = buttons.map(([value, label, style = ""]) =>
    h(`button.${style}`, { value, formNoValidate: style !== "primary" }, label));
  const form = h("form.stack", { method: "dialog" }, h("h2", title), content, h("div.dialog-actions", actions));
  const dialog = document.body.appendChild(h("dialog", { "aria-label": title }, form));
  dialog.showModal();
  return new Promise(resolve => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue);
    };
  });
}

export async function confirmAction(title, text, label, style = "primary") {
  return (await showDialog(title, h("p", text), [["yes", label, style], ["", "Cancel"]])) === "yes";
}

/** Loads a picture that needs the token into `image`. A later call supersedes an earlier one. */
export async function loadImage(image, path, query) {
  const request = (image.pendingRequest = callApi("GET", path, { query }));
  const blob = await request;
  if (image.pendingRequest !== request) return;
  const url = URL.createObjectURL(blob);
  image.src = url;
  await image.decode().catch(() => {});
  URL.revokeObjectURL(url);
}
