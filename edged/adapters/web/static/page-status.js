// Status: the doctor's findings and each device's statistics.
import { callApi, startPolling } from "./api.js";
import { bindRenderer, createElement as h, setChildren } from "./dom.js";
import { createIcon } from "./icons.js";
import { describeWarning, formatCode, formatCount, formatDuration, formatSentence } from "./text.js";
import {
  createButton, createCard, createFactList, createHealthBadge, createNotice, describeError, renderCode,
} from "./widgets.js";

const POLL_INTERVAL_MS = 2000;
const GRADES = {
  FAIL: { order: 0, tone: "bad", icon: "cross", label: "Failed" },
  warn: { order: 1, tone: "warning", icon: "warning", label: "Warning" },
  ok: { order: 2, tone: "good", icon: "check", label: "Passed" },
};

function renderFindings(findings) {
  const sorted = findings.toSorted((a, b) => GRADES[a.grade].order - GRADES[b.grade].order);
  const problemCount = findings.filter(finding => finding.grade !== "ok").length;
  return [
    h("p.hint", problemCount ? `${formatCount(problemCount, "finding")} to look at.` : "Every check passed."),
    h("ul.findings", sorted.map(({ check, grade, text, fix }) => h("li",
      h(`span.${GRADES[grade].tone}`, { role: "img", "aria-label": GRADES[grade].label }, createIcon(GRADES[grade].icon)),
      h("div", h("strong", formatCode(check)), h("p", renderCode(text)),
        fix && h("p.hint", renderCode(formatSentence(fix))))))),
  ];
}

function renderDevice(device) {
  const { name, warnings, stats } = device;
  const stages = Object.entries(stats?.stage_ms ?? {});
  return h("section.card",
    h("div.card-title", h("h2", name), createHealthBadge(device)),
    warnings.map(code => createNotice("warning", describeWarning(code))),
    !stats ? h("p.hint", "No statistics yet.") : createFactList([
      ["Frame rate", `${stats.fps} frames/s`],
      ["Frames", `${stats.frames.toLocaleString()} (${stats.dropped.toLocaleString()} dropped)`],
      ...stages.map(([stage, milliseconds]) => [`${formatCode(stage)} time`, `${milliseconds.toFixed(1)} ms`]),
      ...Object.entries(stats.requests).map(([outcome, count]) => [`Requests ${outcome}`, count.toLocaleString()]),
      ["Model", h("code", stats.model)],
    ]));
}

function renderStatistics({ version, devices }) {
  const stats = devices.map(device => device.stats).find(Boolean) ?? {};
  return [
    devices.map(renderDevice),
    createCard("Service", createFactList([
      ["Version", version],
      ["Uptime", stats.uptime != null && formatDuration(stats.uptime)],
      ["Memory", stats.memory_mb && `${Math.round(stats.memory_mb)} MB (peak ${Math.round(stats.peak_memory_mb)})`],
      ["Temperature", stats.temperature && `${stats.temperature.toFixed(0)} °C`],
      ["Throttling", stats.throttling && (stats.throttling.map(formatCode).join(", ") || "None")],
    ])),
  ];
}

export function renderStatus({ signal }) {
  const [findings, statistics] = [h("div.stack"), h("div.stack")];
  const showStatistics = bindRenderer(statistics, renderStatistics);

  async function runChecks() {
    setChildren(findings, h("p.hint", "Checking…"));
    setChildren(findings,
      await callApi("GET", "doctor").then(renderFindings, error => createNotice("bad", describeError(error))));
  }

  runChecks();
  startPolling(async () => showStatistics(await callApi("GET", "status")), POLL_INTERVAL_MS, { signal });
  return h("div.columns",
    h("section.card", h("div.card-title", h("h2", "Checks"), createButton("", "Check again", runChecks)), findings),
    statistics);
}
