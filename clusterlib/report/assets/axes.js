// The views' axes. A place along one is a share of the window, and is labelled with the files' own value.
"use strict";

const NAMES = ["x", "y", "z"].slice(0, VIEW.names.length);
const IN_3D = NAMES.length === 3;
const SPANS = VIEW.high.map((high, axis) => high - VIEW.low[axis]);
const LENGTHS = SPANS.map((span, axis) => span * VIEW.scales[axis]);

const valueAt = (axis, share) => VIEW.low[axis] + share * SPANS[axis];
// Plotly's 3D has float32 only, which cannot hold map coordinates.
const plotted = (axis, share) => (IN_3D ? share : valueAt(axis, share));

function axisTitle(titles, axis) {
  const inDegrees = VIEW.unit && axis < 2 && VIEW.scales[1] > 1000;
  const unit = inDegrees ? "°" : Math.abs(VIEW.scales[axis] - 1) < 0.01 && VIEW.unit;
  return titles[axis] + (unit ? ` (${unit})` : "");
}

function flatLayout(ranges) {
  const [xaxis, yaxis] = [0, 1].map((axis) => {
    const range = ranges[axis].map((share) => valueAt(axis, share));
    return {
      ...AXIS,
      title: { text: axisTitle(VIEW.titles, axis), standoff: 8 },
      range,
      // A double click returns to this range, whatever the traces cover.
      autorangeoptions: { minallowed: range[0], maxallowed: range[1] },
      ...(VIEW.unit && { tickformat: ".12~r", nticks: 8 }),
      constrain: "domain",
      showgrid: false,
      showline: true,
      mirror: true,
      ticks: "outside",
      tickcolor: AXIS.linecolor,
    };
  });
  if (VIEW.unit) Object.assign(yaxis, { scaleanchor: "x", scaleratio: VIEW.scales[1] / VIEW.scales[0] });
  return { xaxis, yaxis };
}

function solidLayout(ranges) {
  const lengths = ranges.map(([low, high], axis) => (high - low) * LENGTHS[axis]);
  const sides = lengths.map((length) => length / Math.hypot(...lengths));
  const [x, y, z] = sides.map((side) => (1.93 - 0.65 * sides[2]) * side);
  const camera = { eye: { x: -0.75, y: -1.65, z: 1.15 }, center: { x: 0, y: 0, z: -0.22 } };
  const scene = { aspectratio: { x, y, z }, camera, dragmode: "turntable" };
  ranges.forEach((range, axis) => {
    const values = roundValues(...range.map((share) => valueAt(axis, share)), Math.max(9 * sides[axis], 1.5));
    scene[`${NAMES[axis]}axis`] = {
      title: { text: axisTitle(VIEW.solidTitles, axis), font: { size: 11 } },
      range,
      tickvals: values.map((value) => (value - VIEW.low[axis]) / SPANS[axis]),
      ticktext: values.map(String),
      tickfont: { size: 10 },
      tickangle: 0,
      gridcolor: "#dfe4ea",
      zeroline: false,
      showspikes: false,
    };
  });
  return { margin: { l: 0, r: 0, t: 0, b: 0 }, scene };
}

// Multiples of 1, 2 or 5 times a power of ten, about `most` of them or fewer.
function roundValues(low, high, most) {
  const least = (high - low) / most;
  const step = [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(least))).find((own) => own >= least);
  const values = Array.from({ length: Math.ceil(most) + 1 }, (_, n) => (Math.ceil(low / step) + n) * step);
  return values.filter((value) => value <= high).map((value) => Number(value.toPrecision(14)));
}
