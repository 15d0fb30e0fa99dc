// Door display: the link and the QR code for a screen at the door.
import { callApi } from "./api.js";
import { createElement as h, setChildren } from "./dom.js";
import { createIcon } from "./icons.js";
import { createButton, createCard, createField, createNotice, describeError, showToast } from "./widgets.js";

const EXAMPLES = [["idle", "face", "Come closer"], ["prompt", "left", "Turn left"], ["passed", "check", "Check passed"]];

function renderLink({ url, qr_code: qrCode }) {
  const copyLink = async () => {
    await navigator.clipboard.writeText(url);
    showToast("Link copied");
  };
  return [
    h("img.qr-code", { src: qrCode, alt: "QR code of the display's link" }),
    createField("Link", h("input", { value: url, readOnly: true, onfocus: event => event.target.select() })),
    h("div.actions",
      h("a.button.primary", { href: url, target: "_blank", rel: "noreferrer" }, "Open the display"),
      createButton("", "Copy link", copyLink)),
  ];
}

export function renderDoor({ camera }) {
  const link = h("div.stack");
  callApi("GET", `cameras/${camera}/display-link`, { query: { origin: location.origin } })
    .then(renderLink, error => createNotice("bad", describeError(error)))
    .then(content => setChildren(link, content));
  return h("div.columns",
    createCard("A screen at the door",
      h("p", "The display tells the visitor what to do, and shows the prompts of a challenge."),
      h("div.examples", { "aria-hidden": "true" },
        EXAMPLES.map(([style, icon, text]) => h(`div.${style}`, createIcon(icon), text))),
      h("ol",
        h("li", "Mount a phone or a tablet beside the camera."),
        h("li", "Scan the code with it, or open the link."),
        h("li", "Tap the page for full screen.")),
      h("p.hint", "The link has its own token, which shows no pictures and can change nothing. " +
        "Do not sign in to the console on that device.")),
    createCard("", link));
}
