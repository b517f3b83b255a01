// The timeline asks for its own figures: dcc.Graph would draw twice for each zoom.
(() => {
  const comppow = (window.comppow ??= {});
  const FOLLOW_MS = 1500;
  const STEPS = { still: [0, 0], in: [0.375, -0.375], out: [-1.5, 1.5], earlier: [-0.5, -0.5], later: [0.5, 0.5] };
  const WHOLE = { from: null, to: null };

  const timeline = () => document.querySelector("#timeline > div");
  let latestRequest = 0;
  let follower;

  async function draw(chart, { figure, config, running, packages }) {
    const first = !chart.data;
    chart.style.height = `${figure.layout.height}px`;
    clearTimeout(follower);
    if (running) follower = setTimeout(() => chart.isConnected && showSpan({}), FOLLOW_MS);
    chart.running = running;
    comppow.showPackages(chart.closest(".card").querySelector(".package"), packages);
    await Plotly.react(chart, { ...figure, config });
    if (!first) return;
    chart.on("plotly_relayout", (change) => {
      if (change["xaxis.autorange"] || change["xaxis.range"]) showSpan(WHOLE);
      else if ("xaxis.range[0]" in change || "xaxis.range[1]" in change) move("still");
    });
  }

  async function showSpan(span) {
    const [chart, request] = [timeline(), ++latestRequest];
    const answer = await comppow.ask(`timeline${comppow.rewrite(span)}`);
    if (request !== latestRequest || !chart.isConnected || comppow.isLost()) return;
    // A recording that was running may have ended, or been killed, and its page then says which.
    if (chart.running && !answer.running) comppow.reopen();
    else if (answer.error) comppow.tell(answer.error, "problem");
    else draw(chart, answer);
  }

  function move(how) {
    const [from, to] = timeline().layout.xaxis.range;
    const steps = STEPS[how];
    showSpan(steps ? { from: from + steps[0] * (to - from), to: to + steps[1] * (to - from) } : WHOLE);
  }

  document.addEventListener("click", ({ target }) => target.matches("button.move") && move(target.value));

  window.dash_clientside ??= {};
  Object.assign((dash_clientside.comppow ??= {}), {
    startTimeline(answer) {
      latestRequest++;
      // Dash may call this before it has put the page's elements in the document.
      setTimeout(() => timeline() && draw(timeline(), JSON.parse(answer)));
      return dash_clientside.no_update;
    },
    // Each row of the heat map carries the `gpus` parameter of its lanes.
    openLanes(click, figure) {
      if (click) comppow.openWith({ gpus: figure.layout.meta.lanes[click.points[0].y] });
    },
  });
})();
