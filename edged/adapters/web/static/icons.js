// Line icons on a 24 x 24 grid.
const CIRCLE = "M3 12a9 9 0 1 0 18 0a9 9 0 1 0-18 0";
const CORNERS = "M3 8V5a2 2 0 0 1 2-2h3M16 3h3a2 2 0 0 1 2 2v3M21 16v3a2 2 0 0 1-2 2h-3M8 21H5a2 2 0 0 1-2-2v-3";
const PATHS = {
  camera: "M3 8a2 2 0 0 1 2-2h9a2 2 0 0 1 2 2v8a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2zM16 10.5l5-3v9l-5-3",
  center: `${CIRCLE}M11 12a1 1 0 1 0 2 0a1 1 0 1 0-2 0`,
  check: `${CIRCLE}M8 12.5l2.7 2.7L16 9.5`,
  circle: CIRCLE,
  cross: `${CIRCLE}M9 9l6 6M15 9l-6 6`,
  display: "M3 6a2 2 0 0 1 2-2h14a2 2 0 0 1 2 2v8a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2zM8 20h8M12 16v4",
  download: "M12 4v11M7.5 11l4.5 4.5L16.5 11M5 20h14",
  face: `${CORNERS}M9 9v1.5M15 9v1.5M8.5 14.5a4.5 4.5 0 0 0 7 0`,
  flip: "M12 3v18M8 7v10H3zM16 7v10h5z",
  history: `${CIRCLE}M12 7v5l3 2`,
  left: "M21 12H3M10 5l-7 7 7 7",
  pulse: "M3 12h4l2.5-7 5 14 2.5-7h4",
  right: "M3 12h18M14 5l7 7-7 7",
  warning: "M12 3.5l9.5 16.5h-19zM12 10v4M12 17v.1",
  zone: CORNERS,
};

export function createIcon(name) {
  const [svg, path] = ["svg", "path"].map(tag => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  svg.dataset.icon = name;
  path.setAttribute("d", PATHS[name]);
  svg.append(path);
  return svg;
}
