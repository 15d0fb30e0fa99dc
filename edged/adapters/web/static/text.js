// Wording for the API's codes.
const LABELS = {
  binding_mismatch: "Calibration does not match",
  drift: "Faces have drifted",
  no_camera: "No picture",
  ok: "Healthy",
  rotate: "Wrong rotation",
};
const WARNINGS = {
  binding_mismatch: "The calibration was made for another camera, resolution, rotation or flip. Restore the settings, or calibrate again.",
  drift: "Faces no longer look like the recordings. Check the light and the lens, and calibrate again.",
  history_failed: "The history cannot be written. Check the free disk space. Verdicts go on.",
  history_slow: "The disk is slow, so some answers were sent before they were in the history.",
  rotate: "Faces appear sideways or upside down. Set the rotation on the Cameras page.",
};
export const VERDICT_TONES = { live: "good", spoof: "bad", unknown: "warning" };

export const capitalize = text => text.charAt(0).toUpperCase() + text.slice(1);
export const formatCode = code => LABELS[code] ?? capitalize(code.replaceAll("_", " "));
export const describeWarning = code => WARNINGS[code] ?? formatCode(code);
export const formatCount = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

export function formatSentence(text) {
  const sentence = /^[a-z]+ /.test(text) ? capitalize(text) : text;
  return /[.!?]$/.test(sentence) ? sentence : `${sentence}.`;
}

export function formatDuration(seconds) {
  const minutes = Math.floor(seconds / 60), hours = Math.floor(minutes / 60);
  if (hours >= 24) return `${Math.floor(hours / 24)} d ${hours % 24} h`;
  if (hours) return `${hours} h ${minutes % 60} min`;
  return minutes ? `${minutes} min` : `${seconds} s`;
}
