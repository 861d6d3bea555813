// The picture of all points, on axes in the files' own coordinates.
"use strict";

class TopView {
  constructor(onChoose) {
    this.plot = byId("top-view");
    this.pictures = [...document.querySelectorAll(".picture")].map((holder) => holder.dataset.url);
    this.onChoose = onChoose;
    this.colouring = 0;
    this.row = null;
    // Each listed cluster's box in plan.
    const [left, bottom, right, top] = DATA.clusters.bounds;
    const east = (x) => (VIEW.wraps ? (x + 360) % 360 : x);
    this.boxes = (left || []).map((x, row) => [east(x), bottom[row], east(right[row]), top[row]]);
    this.plot.classList.toggle("coarse", VIEW.pixels < 700000);
  }

  async start() {
    fillSwitch(byId("top-colours"), VIEW.colourings.map((each) => each.name), (chosen) => {
      this.colouring = chosen;
      this.draw();
    });
    byId("seams")?.addEventListener("change", () => this.draw());
    addEventListener("resize", () => this.draw());
    await this.draw();
    this.plot.on("plotly_click", (event) => this.onChoose(event.points[0].pointIndex));
  }

  mark(row) {
    this.row = row;
    return this.draw();
  }

  draw() {
    const { colours, legend } = VIEW.colourings[this.colouring];
    const entries = legend.map((entry) => element("span", {}, swatch(entry.colours.map((n) => colours[n])), entry.words));
    byId("top-legend").replaceChildren(...entries);

    const aspect = LENGTHS[1] / LENGTHS[0];
    const height = Math.min(Math.max((this.plot.clientWidth - 110) * aspect + 70, 220), 880);
    this.plot.style.height = `${height}px`;
    const picture = { source: this.pictures[this.colouring], xref: "x", yref: "y", x: VIEW.low[0], y: VIEW.high[1] };
    const layout = {
      ...LAYOUT,
      height,
      uirevision: "kept",
      hoverdistance: 14,
      images: [{ ...picture, sizex: SPANS[0], sizey: SPANS[1], sizing: "stretch", layer: "below" }],
      ...flatLayout([[0, 1], [0, 1]]),
    };
    const chosen = this.boxes[this.row] ? [this.boxes[this.row]] : [];
    const traces = [
      this.targets(),
      outlines("seams", byId("seams")?.checked ? VIEW.outlines : [], { color: INK, width: 1.2 }),
      outlines("halo", chosen, { color: "#fff", width: 6 }),
      outlines("chosen", chosen, { color: "#d6153d", width: 2.5 }),
    ];
    return Plotly.react(this.plot, traces, layout, plotConfig("toImage", "zoom2d", "pan2d", "resetScale2d"));
  }

  // Invisible, at the listed clusters, so that they can be pointed at.
  targets() {
    const [ids, points] = DATA.clusters.columns;
    return {
      mode: "markers",
      x: this.boxes.map(([left, , right]) => (left + right) / 2),
      y: this.boxes.map(([, bottom, , top]) => (bottom + top) / 2),
      text: this.boxes.map((_, row) => `Cluster ${ids.texts[row]}: ${points.texts[row]} points`),
      hoverinfo: "text",
      marker: { opacity: 0, size: 14 },
    };
  }
}

function outlines(name, boxes, line) {
  return {
    name,
    mode: "lines",
    x: boxes.flatMap(([left, , right]) => [left, right, right, left, left, null]),
    y: boxes.flatMap(([, bottom, , top]) => [bottom, bottom, top, top, bottom, null]),
    line,
    hoverinfo: "skip",
  };
}
