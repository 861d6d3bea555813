// The sample of points: all of it, or one cluster in its surroundings.
"use strict";

const NAMES = ["x", "y", "z"].slice(0, VIEW.names.length);
const IN_3D = NAMES.length === 3;
const SURROUNDINGS = 255;
// Plotly lights no points, so each colour comes in these strengths.
const SHADES = [0.66, 0.83, 1, 1.1];

function shaded(colour, shade) {
  const channels = [1, 3, 5].map((at) => Math.min(Math.round(parseInt(colour.slice(at, at + 2), 16) * shade), 238));
  return `rgb(${channels})`;
}

class Scene {
  constructor() {
    this.plot = byId("sample-view");
    this.colouring = 0;
    this.cluster = null;
    this.hidden = new Set();
    this.revision = 0;
  }

  async start() {
    this.shares = await Promise.all(VIEW.shares.map((packed) => unpack(packed, Float32Array)));
    this.ids = await unpack(VIEW.ids, Int32Array);
    this.shades = await unpack(VIEW.shades, Uint8Array);
    this.inOverview = await unpack(VIEW.inOverview, Uint8Array);
    this.chosen = await Promise.all(VIEW.colourings.map((each) => unpack(each.chosen, Uint8Array)));
    // WebGL has float32 only, so a map is drawn in lengths from its lowest corner. True heights fit as they are.
    this.axes = NAMES.map((_, axis) => {
      const span = VIEW.high[axis] - VIEW.low[axis];
      if (VIEW.unit && axis < 2) return { start: 0, span: span * VIEW.scales[axis], scale: 1 };
      return { start: VIEW.low[axis], span, scale: VIEW.scales[axis] };
    });
    fillSwitch(byId("scene-colours"), VIEW.colourings.map((each) => each.name), (chosen) => {
      this.colouring = chosen;
      this.hidden.clear();
      this.fillLegend();
      this.draw();
    });
    this.fillLegend();
    await this.draw();
    this.plot.on("plotly_hover", ({ points: [point] }) => this.describe(point.data.meta.members[point.pointNumber]));
    this.plot.on("plotly_unhover", () => byId("pointed").replaceChildren());
  }

  show(cluster) {
    this.cluster = cluster;
    this.revision++;
    return this.draw();
  }

  fillLegend() {
    const { colours, legend } = VIEW.colourings[this.colouring];
    const entries = legend.map((entry) => {
      const box = element("input", { type: "checkbox", checked: true });
      box.addEventListener("change", () => {
        entry.colours.forEach((colour) => this.hidden[box.checked ? "delete" : "add"](colour));
        this.draw();
      });
      return element("label", {}, box, swatch(entry.colours.map((n) => colours[n])), entry.words);
    });
    byId("scene-legend").replaceChildren(...entries);
  }

  describe(point) {
    const id = this.ids[point];
    const place = VIEW.names.map((name, axis) => {
      const span = VIEW.high[axis] - VIEW.low[axis];
      const digits = Math.min(Math.max(5 - Math.ceil(Math.log10(span)), 2), 12);
      return `${name} ${(VIEW.low[axis] + this.shares[axis][point] * span).toFixed(digits)}`;
    });
    byId("pointed").textContent = [id >= 0 ? `Cluster ${id}` : id === -1 ? "Noise" : "Excluded", ...place].join(" · ");
  }

  // For each axis, the shares of the window between which the view lies.
  ranges() {
    if (this.cluster === null) return NAMES.map(() => [0, 1]);
    const ranges = NAMES.map(() => [Infinity, -Infinity]);
    this.ids.forEach((id, point) => {
      if (id !== this.cluster) return;
      ranges.forEach((range, axis) => {
        range[0] = Math.min(range[0], this.shares[axis][point]);
        range[1] = Math.max(range[1], this.shares[axis][point]);
      });
    });
    if (ranges[0][0] === Infinity) return NAMES.map(() => [0, 1]);
    const lengths = this.axes.map(({ span, scale }) => span * scale);
    const size = Math.max(...ranges.map(([low, high], axis) => (high - low) * lengths[axis]));
    const margin = Math.max(0.35 * size, (6 * lengths[0]) / VIEW.columns);
    return ranges.map(([low, high], axis) => {
      const own = margin / lengths[axis];
      // Further down, so that a roof or a crown is seen above its ground.
      const below = axis === 2 && VIEW.unit ? 4 * own : own;
      return [Math.max(low - below, Math.min(low - own / 20, 0)), Math.min(high + own, Math.max(high + own / 20, 1))];
    });
  }

  visiblePoints(ranges) {
    const chosen = this.chosen[this.colouring];
    const inside = (point) =>
      ranges.every(([low, high], axis) => this.shares[axis][point] >= low && this.shares[axis][point] <= high);
    const wanted = (point) => (this.cluster !== null || this.inOverview[point]) && !this.hidden.has(chosen[point]);
    return [...this.ids.keys()].filter((point) => this.ids[point] === this.cluster || (wanted(point) && inside(point)));
  }

  // One trace a shade of a colour, which Plotly draws much sooner than a colour for each point.
  traces(points) {
    const colours = [...VIEW.colourings[this.colouring].colours];
    // The dominant cluster is grey, like surroundings.
    if (this.cluster !== null && this.cluster === VIEW.dominant && !this.colouring) colours.fill("#5b8fc7");
    colours[SURROUNDINGS] = "#ccd2d9";
    const groups = new Map(points.length ? [] : [[0, []]]);
    let prominent = 1;
    for (const point of points) {
      const own = this.cluster === null || this.ids[point] === this.cluster;
      const key = (own ? this.chosen[this.colouring][point] : SURROUNDINGS) * SHADES.length + this.shades[point];
      (groups.get(key) || groups.set(key, []).get(key)).push(point);
      prominent += own;
    }
    const size = Math.min(Math.max(11 / prominent ** 0.17, 1.5), 6) * (IN_3D ? 1 : 1.9);
    // Greys have the highest numbers, and go behind.
    return [...groups].sort(([a], [b]) => b - a).map(([key, members]) => {
      const colour = Math.floor(key / SHADES.length);
      const around = colour === SURROUNDINGS;
      const trace = {
        type: IN_3D ? "scatter3d" : "scattergl",
        name: around ? "surroundings" : "points",
        mode: "markers",
        hoverinfo: "none",
        meta: { members: Int32Array.from(members) },
        marker: { color: shaded(colours[colour], SHADES[key % SHADES.length]), size: around ? 0.7 * size : size },
      };
      this.axes.forEach(({ start, span }, axis) => {
        trace[NAMES[axis]] = Float64Array.from(members, (point) => start + this.shares[axis][point] * span);
      });
      return trace;
    });
  }

  draw() {
    const ranges = this.ranges();
    const points = this.visiblePoints(ranges);
    if (IN_3D && points.length) {
      const lowest = points.reduce((low, point) => Math.min(low, this.shares[2][point]), Infinity);
      ranges[2][0] = Math.max(ranges[2][0], lowest - 0.02 * (ranges[2][1] - ranges[2][0]));
    }
    const axes = {};
    const lengths = ranges.map(([low, high], axis) => {
      const { start, span, scale } = this.axes[axis];
      const words = VIEW.unit && axis < 2 ? `${VIEW.titles[axis]} from the corner (${VIEW.unit})` : VIEW.titles[axis];
      axes[`${NAMES[axis]}axis`] = {
        ...(IN_3D ? { gridcolor: "#dfe4ea", zeroline: false, showspikes: false, tickfont: { size: 10 } } : AXIS),
        title: { text: words, font: { size: 11 } },
        range: [start + low * span, start + high * span],
      };
      return (high - low) * span * scale;
    });
    const layout = { ...LAYOUT, uirevision: `view ${this.revision}` };
    if (IN_3D) {
      const diagonal = Math.hypot(...lengths);
      const [x, y, z] = lengths.map((length) => ((1.95 - 0.6 * (lengths[2] / diagonal)) * length) / diagonal);
      axes.zaxis.nticks = Math.max(Math.round(8 * z), 2);
      const camera = { eye: { x: -0.75, y: -1.65, z: 1.15 }, center: { x: 0, y: 0, z: -0.14 } };
      Object.assign(layout, { margin: { l: 0, r: 0, t: 0, b: 0 }, scene: { ...axes, aspectratio: { x, y, z }, camera, dragmode: "turntable" } });
    } else {
      Object.assign(layout, axes, { margin: { ...LAYOUT.margin, b: 64 } });
      if (VIEW.unit) layout.yaxis.scaleanchor = "x";
    }
    const buttons = IN_3D ? ["zoom3d", "pan3d", "tableRotation", "resetCameraLastSave3d"] : ["zoom2d", "pan2d", "resetScale2d"];
    return Plotly.react(this.plot, this.traces(points), layout, plotConfig("toImage", ...buttons));
  }
}
