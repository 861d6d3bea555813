// What the parts of the page share. Text from the data only ever enters the page as text nodes.
"use strict";

const DATA = JSON.parse(document.getElementById("data").textContent);
const VIEW = DATA.view;
const INK = "#1c2733";
const AXIS = { gridcolor: "#e9edf1", linecolor: "#c5ced8", zeroline: false, automargin: true };
const LAYOUT = {
  font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#5d6b7a" },
  margin: { l: 10, r: 14, t: 10, b: 10 },
  showlegend: false,
  hoverlabel: { bgcolor: "#fff", bordercolor: "#c5ced8", font: { color: INK } },
};

const byId = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function swatch(colours) {
  const made = element("i", { className: colours.length > 1 ? "swatch wide" : "swatch" });
  const stops = colours.map((colour, n) => `${colour} 0 ${(100 * (n + 1)) / colours.length}%`);
  made.style.background = `linear-gradient(to right, ${stops})`;
  return made;
}

// Buttons of which one is pressed, at first the first.
function fillSwitch(container, names, choose) {
  const buttons = names.map((name) => element("button", {}, name));
  const press = (chosen) => buttons.forEach((button, n) => button.setAttribute("aria-pressed", n === chosen));
  buttons.forEach((button, n) => button.addEventListener("click", () => (press(n), choose(n))));
  press(0);
  container.replaceChildren(...buttons);
  container.hidden = names.length < 2;
}

// Only the buttons that are named, so that none can offer to send the data anywhere.
function plotConfig(...buttons) {
  const displayModeBar = buttons.length ? "hover" : false;
  return { responsive: true, displaylogo: false, showTips: false, displayModeBar, modeBarButtons: [buttons] };
}

async function unpack(packed, Type) {
  const text = atob(packed);
  const bytes = new Uint8Array(text.length);
  for (let n = 0; n < text.length; n++) bytes[n] = text.charCodeAt(n);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Type(await new Response(stream).arrayBuffer());
}
