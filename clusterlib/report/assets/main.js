// Starts the parts, and keeps them on the same cluster.
"use strict";

(async () => {
  const scene = new Scene();
  const table = new ClusterTable(choose);
  const topView = new TopView((row) => {
    choose(row);
    byId("explorer").scrollIntoView({ behavior: "smooth" });
  });

  async function choose(row) {
    table.mark(row);
    await started;
    await Promise.all([topView.mark(row), scene.show(row === null ? null : DATA.clusters.columns[0].values[row])]);
    document.body.dataset.showing = scene.cluster ?? "all";
  }

  function drawChart(place, number) {
    const { data, layout } = DATA.charts[number];
    const axis = (own) => ({ ...AXIS, fixedrange: true, ...own, title: { ...own.title, standoff: 8 } });
    const axes = { xaxis: axis({ showgrid: false, showline: true, ...layout.xaxis }), yaxis: axis(layout.yaxis) };
    return Plotly.newPlot(place, data, { ...LAYOUT, bargap: 0.1, ...axes }, plotConfig());
  }

  if (DATA.clusters.lists.length) table.start();
  byId("show-all").addEventListener("click", () => choose(null));
  const started = Promise.all([topView.start(), ...[...document.querySelectorAll(".chart")].map(drawChart), scene.start()]);
  await started;
  document.body.dataset.showing = "all";
})();
