// The notice bar, and what happens when the server stops answering: say so, dim the page, and resume.
(() => {
  const comppow = (window.comppow ??= {});
  const RETRY_MS = 1000;
  const send = window.fetch.bind(window);

  comppow.base = () => JSON.parse(document.getElementById("_dash-config").textContent).requests_pathname_prefix;
  comppow.sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  comppow.isLost = () => document.documentElement.classList.contains("lost");
  comppow.tell = (text, className = "") => dash_clientside.set_props("notice", { children: text, className });

  // A proxy answers for a server that is down, and a restarted server may want another token.
  const isOutage = (response) => [401, 502, 503, 504].includes(response.status);

  async function awaitServer() {
    if (comppow.isLost()) return;
    document.documentElement.classList.add("lost");
    for (;;) {
      const response = await send(`${comppow.base()}_dash-layout`, { cache: "no-store" }).catch(() => null);
      if (response?.ok) break;
      const cause = response?.status === 401 ? await response.text() : "The server is not answering.";
      comppow.tell(`${cause} What is shown may be out of date. The page resumes when it is back.`, "problem");
      await comppow.sleep(RETRY_MS);
    }
    document.documentElement.classList.remove("lost");
    comppow.tell("");
    comppow.reopen();
  }

  // Dash's own requests pass through here too, and it has no other way to tell of a failure.
  window.fetch = async (address, options) => {
    try {
      const response = await send(address, options);
      if (isOutage(response)) awaitServer();
      return response;
    } catch (error) {
      if (!(options?.body instanceof FormData) && error.name !== "AbortError") awaitServer();
      throw error;
    }
  };

  // A route's JSON, or `error` with the reason why there is none.
  comppow.ask = async (route, options) => {
    try {
      const response = await fetch(comppow.base() + route, options);
      return response.ok ? await response.json() : { error: await response.text() };
    } catch {
      return { error: "The server did not answer." };
    }
  };
})();
