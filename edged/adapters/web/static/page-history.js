// History: filters, the chart of refusals, the entries and the CSV export.
import { callApi } from "./api.js";
import { createElement as h, setChildren } from "./dom.js";
import { createIcon } from "./icons.js";
import { VERDICT_TONES, capitalize, formatCode, formatCount } from "./text.js";
import {
  createBadge, createButton, createCard, createEmptyState, createField, createNotice, createSelect, describeError,
  loadImage, showDialog,
} from "./widgets.js";

const PAGE_SIZE = 50, EXPORT_TIMEOUT_MS = 600_000;
const PERIODS = [
  [86400, "Last 24 h"], [3600, "Last hour"], [7 * 86400, "Last 7 days"], [30 * 86400, "Last 30 days"],
  ["", "All time"], ["custom", "From… to…"],
];
const SUBJECTS = [
  ["", "Everything"], ["kind=answer", "All answers"], ["kind=answer&verdict=live", "Live"],
  ["verdict=spoof", "Spoof"], ["verdict=unknown", "Unknown"], ["kind=attack", "Attacks"], ["kind=fault", "Faults"],
  ["kind=model", "Model changes"], ["kind=settings", "Settings changes"],
];
const TIME_FORMAT = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const DAY_FORMAT = new Intl.DateTimeFormat(undefined, { dateStyle: "full" });
const ORIGINS = { mqtt: "MQTT", http: "HTTP", directory: "Scan directory" };

/** Returns [tone, badge, summary, detail]. */
function describeEntry({ kind, verdict, reason, assurance, score, request_id: requestId, model, detail }) {
  const scoreText = score !== null && `score ${score.toFixed(2)}`;
  switch (kind) {
    case "answer": {
      const summary = { live: assurance === "challenge" ? "Passed the challenge" : "Passed", spoof: "Refused as an attack" };
      const parts = [`${ORIGINS[detail] ?? detail} request ${requestId}`, scoreText];
      return [VERDICT_TONES[verdict], capitalize(verdict), summary[verdict] ?? formatCode(reason), parts];
    }
    case "attack": return ["bad", "Attack", "An attack was seen", [scoreText]];
    case "fault": return ["warning", "Fault", formatCode(reason), [detail !== reason && detail]];
    case "model": return ["neutral", "Model", `${capitalize(assurance)} model loaded`, [model]];
    case "settings": return ["neutral", "Settings", "Settings changed", [detail]];
    default: return ["neutral", capitalize(kind), formatCode(reason ?? kind), [detail]];
  }
}

function createSnapshotButton({ id, camera, time }) {
  const path = `history/${id}/snapshot`, thumbnail = h("img", { alt: "Snapshot of the attack" });
  const button = createButton("thumbnail", thumbnail, async () => {
    const image = h("img.frame", { alt: thumbnail.alt });
    await loadImage(image, path);
    showDialog(`Attack at ${camera}, ${TIME_FORMAT.format(time * 1000)}`, image);
  });
  loadImage(thumbnail, path).catch(() => button.remove());
  return button;
}

function renderEntry(entry) {
  const [tone, badge, summary, details] = describeEntry(entry);
  return h("li.entry",
    h("time", TIME_FORMAT.format(entry.time * 1000)),
    createBadge(tone, badge),
    h("div", h("strong", summary), h("p.hint", [entry.camera, ...details].filter(Boolean).join(" · "))),
    entry.snapshot && createSnapshotButton(entry));
}

function renderChart(refusals) {
  const rows = Object.entries(refusals), counts = Object.values(refusals);
  if (!rows.length) return h("p.hint", "No refused request matches these filters.");
  return [
    h("p.hint", formatCount(counts.reduce((sum, count) => sum + count), "refused request")),
    h("ul.chart", rows.map(([reason, count]) => {
      const bar = h(`i.${reason === "spoof" ? "bad" : "warning"}`);
      bar.style.width = `${100 * count / Math.max(...counts)}%`;
      return h("li", h("span", formatCode(reason)), h("b", count.toLocaleString()), h("div", bar));
    })),
  ];
}

export function renderHistory({ devices }) {
  const camera = createSelect([["", "All cameras"], ...devices.map(name => [name, name])]);
  const [period, subject] = [createSelect(PERIODS), createSelect(SUBJECTS)];
  const [from, to] = [0, 1].map(() => h("input", { type: "datetime-local" }));
  const range = h("div.filters.range", { hidden: true }, createField("From", from), createField("To", to));
  const [chart, entries, list] = [h("div.stack"), h("div.stack"), h("ul.entries")];
  const moreButton = createButton("", "Show older entries", () => appendPage(query));
  let query, lastEntry;

  function buildQuery() {
    const toSeconds = (input, offset) => (input.value ? Math.max(0, new Date(input.value) / 1000 + offset) : null);
    const bounds = period.value === "custom"
      ? { since: toSeconds(from, 0), until: toSeconds(to, 60) }
      : { since: period.value && Date.now() / 1000 - period.value };
    return { camera: camera.value, ...bounds, ...Object.fromEntries(new URLSearchParams(subject.value)) };
  }

  async function appendPage(pageQuery) {
    const page = await callApi("GET", "history", { query: { ...pageQuery, before_id: lastEntry?.id, limit: PAGE_SIZE } });
    if (pageQuery !== query) return;
    if (!lastEntry) list.replaceChildren();
    for (const entry of page) {
      const day = DAY_FORMAT.format(entry.time * 1000);
      if (!lastEntry || day !== DAY_FORMAT.format(lastEntry.time * 1000)) list.append(h("li.day", day));
      list.append(renderEntry(entry));
      lastEntry = entry;
    }
    moreButton.hidden = page.length < PAGE_SIZE;
  }

  async function reload() {
    const pageQuery = (query = buildQuery());
    range.hidden = period.value !== "custom";
    lastEntry = null;
    try {
      const [refusals] = await Promise.all([callApi("GET", "history/refusals", { query }), appendPage(query)]);
      if (pageQuery !== query) return;
      setChildren(chart, renderChart(refusals));
      setChildren(entries, lastEntry
        ? [list, moreButton]
        : createEmptyState("history", "No entries", "Nothing was recorded that matches these filters."));
    } catch (error) {
      setChildren(chart, h("p.hint", "Not available."));
      setChildren(entries, createNotice("bad", describeError(error)));
    }
  }

  async function exportCsv() {
    const href = URL.createObjectURL(await callApi("GET", "history.csv", { query, timeout: EXPORT_TIMEOUT_MS }));
    h("a", { href, download: "edged-history.csv" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  reload();
  return h("div.stack",
    h("section.card", { onchange: reload },
      h("div.filters", createField("Camera", camera), createField("Period", period), createField("Show", subject),
        h("div.actions", createButton("", "Refresh", reload),
          createButton("", [createIcon("download"), "Export CSV"], exportCsv))),
      range),
    h("div.columns.aside-first", createCard("Entries", entries), createCard("Refusals by reason", chart)));
}
