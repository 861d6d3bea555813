// The sample of points: all of it, or one cluster in its surroundings.
"use strict";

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
    this.whole = this.wholeRanges();
    fillSwitch(byId("scene-colours"), VIEW.colourings.map((each) => each.name), (chosen) => {
      this.colouring = chosen;
      this.hidden.clear();
      this.fillLegend();
      this.draw();
    });
    this.fillLegend();
    await this.draw();
    if (IN_3D) addEventListener("beforeprint", () => this.copyForPrint());
    this.plot.on("plotly_hover", ({ points: [point] }) => this.describe(point.data.meta.members[point.pointNumber]));
    this.plot.on("plotly_unhover", () => byId("pointed").replaceChildren());
  }

  // A WebGL canvas prints blank.
  copyForPrint() {
    const webgl = this.plot._fullLayout.scene._scene?.glplot;
    if (!webgl) return;
    // Only a frame that was drawn just now can be copied, and Plotly's own toImage would come too late.
    webgl.redraw();
    const [drawn, copy] = [webgl.canvas, byId("printed")];
    Object.assign(copy, { width: drawn.width, height: drawn.height, hidden: false });
    copy.getContext("2d").drawImage(drawn, 0, 0);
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
      const digits = Math.min(Math.max(5 - Math.ceil(Math.log10(SPANS[axis])), 2), 12);
      return `${name} ${valueAt(axis, this.shares[axis][point]).toFixed(digits)}`;
    });
    byId("pointed").textContent = [id >= 0 ? `Cluster ${id}` : id === -1 ? "Noise" : "Excluded", ...place].join(" · ");
  }

  // For each axis, the shares of the window between which some points lie. Null if there are none.
  extent(wanted) {
    const points = [...this.ids.keys()].filter(wanted);
    const end = (shares, pick) => points.reduce((found, point) => pick(found, shares[point]), shares[points[0]]);
    return points.length ? this.shares.map((shares) => [end(shares, Math.min), end(shares, Math.max)]) : null;
  }

  // With room around, as far as the window has any.
  widened(ranges, share) {
    const size = Math.max(...ranges.map(([low, high], axis) => (high - low) * LENGTHS[axis]));
    const margin = Math.max(share * size, (6 * LENGTHS[0]) / VIEW.columns);
    return ranges.map(([low, high], axis) => {
      const own = margin / LENGTHS[axis];
      // Further down, so that a roof or a crown is seen above its ground.
      const below = axis === 2 && VIEW.unit ? 4 * own : own;
      return [Math.max(low - below, Math.min(low - own / 20, 0)), Math.min(high + own, Math.max(high + own / 20, 1))];
    });
  }

  // Around the clusters, where the far noise of a terrestrial scan would leave them small.
  wholeRanges() {
    const everything = NAMES.map(() => [0, 1]);
    const clustered = this.extent((point) => this.inOverview[point] && this.ids[point] >= 0);
    if (!clustered || !IN_3D || !VIEW.unit) return everything;
    const ranges = this.widened(clustered, 0.15);
    const overview = [...this.ids.keys()].filter((point) => this.inOverview[point]);
    const diagonal = (sides) => Math.hypot(...sides.map(([low, high], axis) => (high - low) * LENGTHS[axis]));
    const kept = overview.filter((point) => this.isInside(point, ranges)).length / overview.length;
    this.isCropped = kept > 0.85 && diagonal(ranges) < 0.65 * diagonal(everything);
    return this.isCropped ? ranges : everything;
  }

  isInside(point, ranges) {
    return ranges.every(([low, high], axis) => this.shares[axis][point] >= low && this.shares[axis][point] <= high);
  }

  visiblePoints(ranges) {
    const chosen = this.chosen[this.colouring];
    const wanted = (point) => (this.cluster !== null || this.inOverview[point]) && !this.hidden.has(chosen[point]);
    const shown = (point) => this.ids[point] === this.cluster || (wanted(point) && this.isInside(point, ranges));
    return [...this.ids.keys()].filter(shown);
  }

  // One trace a shade of a colour, which Plotly draws much sooner than a colour for each point.
  traces(points) {
    const colours = [...VIEW.colourings[this.colouring].colours];
    // The dominant cluster is grey, like surroundings.
    if (this.cluster !== null && this.cluster === VIEW.dominant && !this.colouring) colours.fill("#5b8fc7");
    colours[SURROUNDINGS] = "#aab3be";
    if (!this.colouring) colours[VIEW.hues + 1] = "#b9bfc7"; // Excluded points would vanish when faint.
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
      // Greys are faint, so that the clusters show through a ceiling or a canopy.
      const faint = around || (this.cluster === null && !this.colouring && colour >= VIEW.hues && DATA.clusters.lists.length);
      const trace = {
        type: IN_3D ? "scatter3d" : "scattergl",
        name: around ? "surroundings" : "points",
        mode: "markers",
        hoverinfo: "none",
        meta: { members: Int32Array.from(members) },
        marker: { color: shaded(colours[colour], SHADES[key % SHADES.length]), size },
      };
      if (faint) Object.assign(trace.marker, { size: Math.min(0.8 * size, IN_3D ? 2.2 : 5), opacity: 0.4 });
      NAMES.forEach((name, axis) => {
        trace[name] = Float64Array.from(members, (point) => plotted(axis, this.shares[axis][point]));
      });
      return trace;
    });
  }

  draw() {
    const own = this.cluster !== null && this.extent((point) => this.ids[point] === this.cluster);
    const ranges = own ? this.widened(own, 0.35) : structuredClone(this.whole);
    const points = this.visiblePoints(ranges);
    const count = points.filter((point) => this.ids[point] === this.cluster).length;
    const ofWhole = this.isCropped ? "Points far from every cluster are left out" : "";
    const ofOne = `Cluster ${this.cluster}, drawn from ${count.toLocaleString("en")} of its points`;
    byId("showing").textContent = own ? ofOne : ofWhole;
    if (IN_3D && points.length) {
      const lowest = points.reduce((low, point) => Math.min(low, this.shares[2][point]), Infinity);
      ranges[2][0] = Math.max(ranges[2][0], lowest - 0.02 * (ranges[2][1] - ranges[2][0]));
    }
    const layout = { ...LAYOUT, uirevision: `view ${this.revision}`, ...(IN_3D ? solidLayout : flatLayout)(ranges) };
    const buttons = IN_3D ? ["zoom3d", "pan3d", "tableRotation", "resetCameraLastSave3d"] : ["zoom2d", "pan2d", "resetScale2d"];
    return Plotly.react(this.plot, this.traces(points), layout, plotConfig("toImage", ...buttons));
  }
}
