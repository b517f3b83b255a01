// A drawing of the GPU's package, shaded by watts. It follows the cursor on the chart in its card, or plays.
// `figures/package.py` describes the data. Reports load this file too, so it needs neither Dash nor a server.
(() => {
  const comppow = (window.comppow ??= {});
  const PLAY_MS = 6000;
  const BAR = { x: 1, y: 128, width: 330, height: 22 };
  const LIMIT_LABEL_END = 220; // Any further left, it would run into the sum.

  function shape(parent, tag, attributes, text = "") {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    made.textContent = text;
    parent.append(made);
    return made;
  }

  // The value in force at `at`, or the mean if `at` is null.
  function valueAt(gpu, series, at) {
    if (at === null) return series.mean;
    const place = gpu.time.findLastIndex((start) => start <= at);
    return series.values[place] ?? null;
  }

  function drawDies(svg, gpu, at) {
    const parts = Object.fromEntries(gpu.parts.map((part) => [part.component, part]));
    const die = (component, x, y, width, height, label) => {
      const part = parts[component];
      const watts = part && valueAt(gpu, part, at);
      shape(svg, "rect", { class: "ground", x, y, width, height, rx: 2 });
      // A die that is not measured is only outlined.
      const opacity = watts == null ? 0 : 0.1 + 0.9 * Math.min(1, watts / gpu.full_shade_w);
      shape(svg, "rect", { class: component, x, y, width, height, rx: 2, fill: part?.colour ?? "none", "fill-opacity": opacity, stroke: part?.colour ?? "gray" });
      if (label) shape(svg, "text", { class: "die", x: x + width / 2, y: y + height / 2 + 4 }, label);
    };
    shape(svg, "rect", { class: "substrate", x: 1, y: 1, width: 298, height: 178, rx: 8 });
    for (let stack = 0; stack < 8; stack++) die("hbm", stack < 4 ? 9 : 251, 9 + (stack % 4) * 41.5, 40, 37.5, "HBM");
    for (let iod = 0; iod < gpu.iods; iod++) {
      const [x, y, height] = [55 + (iod % 2) * 97, 9 + Math.floor(iod / 2) * 83, gpu.iods === 4 ? 79 : 162];
      die("iod", x, y, 93, height);
      shape(svg, "text", { class: "die", x: x + 46, y: y + height - 4 }, "IOD");
    }
    for (let place = 0; place < 8; place++) {
      const [x, y] = [60 + (place % 2) * 43 + (Math.floor(place / 2) % 2) * 97, 14 + Math.floor(place / 4) * (gpu.iods === 4 ? 83 : 70)];
      const clock = gpu.clocks[place] && valueAt(gpu, gpu.clocks[place], at);
      if (place >= gpu.xcds) die("ccd", x, y, 40, 57, "CCD");
      else die("xcd", x, y, 40, 57, "XCD");
      if (clock) shape(svg, "text", { class: "die clock", x: x + 20, y: y + 47 }, Math.round(clock));
    }
  }

  function drawFigures(svg, gpu, at) {
    const when = at === null ? gpu.whole : `at ${Number(at.toPrecision(5))} ${gpu.unit}`;
    shape(svg, "text", { class: "caption", x: BAR.x, y: 18 }, `${gpu.title}, ${when}`);
    const perWatt = BAR.width / gpu.full_bar_w;
    shape(svg, "rect", { class: "substrate", ...BAR });
    let sum = 0;
    const said = gpu.parts.map((part, place) => {
      const [watts, x] = [valueAt(gpu, part, at), BAR.x + place * (BAR.width / gpu.parts.length)];
      const figure = watts == null ? "-" : `${Math.round(watts)} W`;
      shape(svg, "rect", { x, y: 39, width: 10, height: 10, fill: part.colour });
      shape(svg, "text", { x: x + 15, y: 48 }, part.name);
      shape(svg, "text", { class: `figure ${part.component}`, x, y: 74 }, figure);
      shape(svg, "rect", { ...BAR, x: BAR.x + sum * perWatt, width: (watts ?? 0) * perWatt, fill: part.colour });
      sum += watts ?? 0;
      return `${part.name} ${figure}`;
    });
    const clock = gpu.clock && valueAt(gpu, gpu.clock, at);
    if (clock) shape(svg, "text", { x: BAR.x, y: 102 }, `${gpu.clocks.length ? "Clocks in MHz; mean" : "Mean clock"} ${Math.round(clock)} MHz`);
    if (sum) shape(svg, "text", { x: BAR.x, y: BAR.y + 40 }, `${Math.round(sum)} W together`);
    if (gpu.limit_w) {
      const x = BAR.x + gpu.limit_w * perWatt;
      shape(svg, "line", { class: "limit", x1: x, x2: x, y1: BAR.y - 5, y2: BAR.y + BAR.height + 5 });
      shape(svg, "text", { x: Math.max(x, LIMIT_LABEL_END), y: BAR.y + 40, "text-anchor": "end" }, `Power limit ${Math.round(gpu.limit_w)} W`);
    }
    svg.setAttribute("aria-label", `${gpu.title}, ${when}: ${said.join(", ")}`);
  }

  function draw(box, gpu, at) {
    const [dies, figures] = box.querySelectorAll("svg");
    dies.replaceChildren();
    figures.replaceChildren();
    drawDies(dies, gpu, at);
    drawFigures(figures, gpu, at);
    box.shown = gpu;
  }

  const chartOf = (box) => box.closest(".card").querySelector(".js-plotly-plot");

  function play(box) {
    const [gpu, chart, began] = [box.shown, chartOf(box), performance.now()];
    const [from, to] = gpu.play;
    const cursor = chart.appendChild(Object.assign(document.createElement("div"), { className: "cursor" }));
    box.playing = cursor;
    requestAnimationFrame(function step() {
      const share = (performance.now() - began) / PLAY_MS;
      if (share >= 1 || box.playing !== cursor || !box.isConnected) {
        cursor.remove();
        if (box.playing === cursor) (box.playing = null), draw(box, gpu, null);
        return;
      }
      const { xaxis, yaxis } = chart._fullLayout;
      const at = from + share * (to - from);
      const time = chart._fullLayout[gpu.axis] ?? xaxis;
      Object.assign(cursor.style, { left: `${time._offset + time.c2p(at)}px`, top: `${yaxis._offset}px`, height: `${yaxis._length}px` });
      draw(box, gpu, at);
      requestAnimationFrame(step);
    });
  }

  comppow.showPackages = (box, gpus) => {
    if (!box) return;
    box.gpus = gpus;
    box.playing = null;
    box.replaceChildren();
    if (!gpus?.length) return;
    // Two pictures, so that a narrow window can put the figures under the dies.
    shape(box, "svg", { viewBox: "0 0 300 180", width: 300, "aria-hidden": true });
    shape(box, "svg", { viewBox: "0 0 334 180", width: 334, role: "img" });
    const first = gpus.findLast((gpu) => gpu.opens) ?? gpus[0];
    draw(box, first, null);
    if (!first.play) return;
    const button = Object.assign(document.createElement("button"), { textContent: first.play_label, onclick: () => play(box) });
    box.appendChild(Object.assign(document.createElement("div"), { className: "buttons" })).append(button);
  };

  // Each GPU says which x axis it is drawn on, and at what height. The nearest to the pointer is shown.
  document.addEventListener("pointermove", ({ target, clientX, clientY }) => {
    const box = target.closest?.(".card")?.querySelector(":scope > .package");
    const chart = box?.gpus?.length && !box.playing && chartOf(box);
    if (!chart?._fullLayout) return;
    const { left, top } = chart.getBoundingClientRect();
    const { yaxis } = chart._fullLayout;
    const across = (gpu) => clientX - left - chart._fullLayout[gpu.axis]._offset;
    const down = clientY - top - yaxis._offset;
    const under = box.gpus.filter((gpu) => chart._fullLayout[gpu.axis] && across(gpu) >= 0 && across(gpu) <= chart._fullLayout[gpu.axis]._length);
    if (!under.length || down < 0 || down > yaxis._length) return draw(box, box.shown, null);
    const distance = (gpu) => Math.abs(gpu.y - yaxis.p2c(down));
    const gpu = under.reduce((best, each) => (distance(each) < distance(best) ? each : best));
    draw(box, gpu, chart._fullLayout[gpu.axis].p2c(across(gpu)));
  });

  function start() {
    for (const box of document.querySelectorAll(".package[data-gpus]")) {
      if (box.source !== box.dataset.gpus) comppow.showPackages(box, JSON.parse((box.source = box.dataset.gpus)));
    }
  }
  new MutationObserver(start).observe(document.documentElement, { subtree: true, childList: true, attributeFilter: ["data-gpus"] });
  start();
})();
