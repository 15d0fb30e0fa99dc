// The score of the last few seconds, as a line coloured by the verdict.
import { createElement as h } from "./dom.js";
import { VERDICT_TONES } from "./text.js";

const TRACE_SECONDS = 15, PADDING = 5;

export function createScoreTrace() {
  const canvas = h("canvas.trace", { role: "img", "aria-label": "Score over time" });
  const caption = h("figcaption", `Score over ${TRACE_SECONDS} s: live is at the top`);
  let points = [];

  function addPoint(score, verdict) {
    const now = performance.now() / 1000, { clientWidth: width, clientHeight: height } = canvas;
    points = [...points.filter(point => point.time > now - TRACE_SECONDS), { time: now, score, verdict }];
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const context = canvas.getContext("2d"), style = getComputedStyle(canvas);
    const toPixels = point =>
      [width * (1 - (now - point.time) / TRACE_SECONDS), PADDING + (height - 2 * PADDING) * (1 - point.score)];
    context.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(context, { lineWidth: 2.5, lineCap: "round" });
    points.slice(1).forEach((point, index) => {
      if (point.score === null || points[index].score === null) return;
      context.strokeStyle = style.getPropertyValue(`--${VERDICT_TONES[point.verdict]}-solid`);
      context.beginPath();
      context.moveTo(...toPixels(points[index]));
      context.lineTo(...toPixels(point));
      context.stroke();
    });
  }

  return { element: h("figure", canvas, caption), addPoint };
}
