// Calibrate: record, review, train, then activate or roll back.
import { ApiError, callApi, startPolling } from "./api.js";
import { bindRenderer, createElement as h } from "./dom.js";
import { createIcon } from "./icons.js";
import { createLabelForm, renderRecordings } from "./recordings.js";
import { formatCount, formatSentence } from "./text.js";
import { createViewer } from "./viewer.js";
import {
  confirmAction, createBadge, createButton, createFactList, createField, createNotice, createSelect, renderCode,
  runAction, showDialog, showToast,
} from "./widgets.js";

const POLL_INTERVAL_MS = 400, COUNTDOWN_SECONDS = 5;
const DURATIONS = [[30, "30 s"], [15, "15 s"], [60, "60 s"]];

const createStep = (number, title, ...children) =>
  h(`section.card.step-${number}`, h("h2", h("span.step-number", `${number}`), title), children);

/** Gives the user time to take position, and resolves to whether the recording should start. */
async function showCountdown({ kind }) {
  const counter = h("p.countdown", `${COUNTDOWN_SECONDS}`);
  const text = kind === "live"
    ? "Stand at the door, alone."
    : "Hold the picture up to the camera, and keep your own face out of view.";
  const timer = setInterval(() => --counter.textContent || counter.closest("dialog").close("start"), 1000);
  const choice = await showDialog("Get ready", [h("p", text), counter], [["start", "Start now", "primary"], ["", "Cancel"]]);
  clearInterval(timer);
  return choice === "start";
}

function renderPlan(missing) {
  if (!missing.length) return createNotice("good", "The plan is complete. More recordings make the model better.");
  return [
    h("p.hint", "Still to record:"),
    h("ul.checklist", missing.map(step => h("li", createIcon("circle"), step.description))),
  ];
}

function renderRecordingOutcome(frames, error, advice, recommendedFrames) {
  if (error) return createNotice("bad", formatSentence(error));
  if (frames === undefined) return null;
  if (!frames) return createNotice("bad", `No frame was usable, so nothing was stored. ${advice}`);
  const text = `Recorded ${formatCount(frames, "usable frame")}.`;
  return frames < recommendedFrames
    ? createNotice("warning", `${text} Aim for ${recommendedFrames} or more.`)
    : createNotice("good", text);
}

function renderResult({ passed, summary, next_steps: nextSteps, ...counts }) {
  return [
    createNotice(passed ? "good" : "bad", h("strong", passed ? "Validation passed" : "Validation failed"),
      h("p", passed ? "Activate the model to put it into use." : "No model was made, and the door is unchanged.")),
    counts.attacks + counts.live > 0 && createFactList([
      ["Held-out attacks accepted", `${counts.attacks_accepted} of ${counts.attacks}`],
      ["Held-out live attempts refused", `${counts.live_rejected} of ${counts.live}`],
    ]),
    nextSteps.length > 0 && [h("h3", "What to do next"), h("ul", nextSteps.map(text => h("li", renderCode(text))))],
    h("details", h("summary", "Full report"), h("p.hint", renderCode(summary))),
  ];
}

export function renderCalibrate({ camera, signal }) {
  const base = `cameras/${camera}`;
  const [plan, outcome, recordings, training, model] = Array.from({ length: 5 }, () => h("div.stack"));
  const [showPlan, showOutcome, showRecordings, showTraining, showModel] = [
    bindRenderer(plan, renderPlan),
    bindRenderer(outcome, renderRecordingOutcome),
    bindRenderer(recordings, (...values) => renderRecordings(camera, ...values, () => update(true))),
    bindRenderer(training, renderTraining),
    bindRenderer(model, renderModel),
  ];
  const failure = h("div.stack");
  const showError = bindRenderer(failure, message => message && createNotice("bad", formatSentence(message)));
  const [label, duration] = [createLabelForm(), createSelect(DURATIONS)];
  const startButton = h("button.primary", "Start recording");
  const form = h("form.filters", { hidden: true, onsubmit: startRecording },
    label.fields, createField("Duration", duration), h("div.actions", startButton));
  const [instruction, frameCount, advice] = [h("p.instruction", { role: "status" }), h("strong"), h("span.warning")];
  const [recordingBar, trainingBar] = ["Recording", "Training"].map(name => h("progress", { "aria-label": name }));
  const trainingStage = h("p.hint");
  const recorder = h("div.stack", { hidden: true }, instruction, recordingBar,
    h("div.card-title", h("p", frameCount, " ", advice), createButton("", "Stop", () => sendCommand("DELETE", "recorder"))),
    h("p.hint", "The door does not open while a recording runs."));
  let list, info, wasRecording = false, hasRecorded = false;
  const viewer = createViewer(camera, signal, preview => (info = preview?.camera ?? info));

  async function sendCommand(method, path, body) {
    await callApi(method, `${base}/${path}`, { body });
    await update(true);
  }

  function startRecording(event) {
    event.preventDefault();
    runAction(async () => {
      const options = { ...label.getLabel(), seconds: Number(duration.value) };
      if (!await showCountdown(options)) return;
      await sendCommand("POST", "recorder", options);
      viewer.element.scrollIntoView({ block: "nearest" });
    });
  }

  async function switchModel(command, message) {
    await sendCommand("POST", `model/${command}`);
    showToast(message);
  }

  async function rollBack() {
    const text = "The model before this one is put back into use. You can switch again.";
    if (await confirmAction("Roll back?", text, "Roll back")) await switchModel("rollback", "Rolled back");
  }

  function renderTraining(state, result, error, canStart) {
    if (state === "running") {
      return [trainingBar, trainingStage, h("div.actions", createButton("", "Cancel", () => sendCommand("DELETE", "training")))];
    }
    return [
      result ? renderResult(result) : h("p.hint", "The model is tested on people and attacks that it was not " +
        "trained on. The door keeps working meanwhile."),
      error && createNotice("bad", h("strong", "Training could not run"), h("p", renderCode(formatSentence(error)))),
      h("div.actions", createButton(state === "passed" ? "" : "primary", state ? "Train again" : "Train",
        () => sendCommand("POST", "training"), { disabled: !canStart })),
    ];
  }

  function renderModel(modelId, isCalibrated, canActivate, canRollBack) {
    return [
      createFactList([
        ["This camera", isCalibrated ? createBadge("good", "Calibrated") : createBadge("neutral", "Not calibrated")],
        ["Model in use", h("code", modelId)],
      ]),
      canActivate && h("p", "A validated model is ready."),
      h("div.actions",
        createButton("primary", "Activate", () => switchModel("activate", "The new model is in use"), { disabled: !canActivate }),
        canRollBack && createButton("", "Roll back", rollBack)),
    ];
  }

  async function reloadRecordings() {
    const previousCount = list?.recordings.length;
    list = await callApi("GET", `${base}/recordings`);
    if (list.missing.length && list.recordings.length !== previousCount) label.setLabel(list.missing[0]);
  }

  function showRecorder(progress) {
    [form.hidden, plan.hidden, recorder.hidden] = [wasRecording, wasRecording, !wasRecording];
    const finished = hasRecorded && !wasRecording && progress ? progress : {};
    showOutcome(finished.frames, finished.error, finished.advice, list.recommended_frames);
    if (!wasRecording) return;
    if (instruction.textContent !== progress.instruction) instruction.textContent = progress.instruction;
    frameCount.textContent = `${formatCount(progress.frames, "usable frame")}.`;
    advice.textContent = progress.advice;
    recordingBar.value = progress.elapsed / progress.seconds;
  }

  async function update(isListStale) {
    const status = await callApi("GET", `${base}/calibration`);
    const isRecording = Boolean(status.recording?.running), job = status.training ?? {};
    if (!isRecording && (isListStale || wasRecording) || !list) await reloadRecordings();
    wasRecording = isRecording;
    hasRecorded ||= isRecording;
    showRecorder(status.recording);
    showPlan(list.missing);
    showRecordings(list, job.result?.suspect_recordings ?? []);
    showTraining(job.state, job.result, job.error, !isRecording && list.recordings.length > 0);
    startButton.disabled = job.state === "running" || info?.health !== "ok";
    trainingBar.value = job.progress ?? 0;
    trainingStage.textContent = `${job.stage}…`;
    if (info) showModel(info.model, info.calibrated, status.can_activate, status.can_roll_back);
  }

  startPolling(() => update(false).then(() => showError()), POLL_INTERVAL_MS, {
    signal,
    onError: error => showError(error instanceof ApiError && error.message),
  });
  return h("div.columns.steps",
    createStep(1, "Record", failure, viewer.element, form, recorder, outcome, plan),
    h("div.stack",
      createStep(2, "Review", recordings), createStep(3, "Train", training), createStep(4, "Activate", model)));
}
