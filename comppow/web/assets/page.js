// The URL and the controls that live in it, copying and downloading what is shown, and the theme.
(() => {
  const comppow = (window.comppow ??= {});
  const root = document.documentElement;
  const TYPING_PAUSE_MS = 350;
  if (localStorage.getItem("comppow-theme")) root.dataset.theme = localStorage.getItem("comppow-theme");

  function withParameters(changes, start = location.search) {
    const query = new URLSearchParams(start);
    for (const [key, value] of Object.entries(changes)) {
      if (value === null) query.delete(key);
      else query.set(key, value);
    }
    return `?${query}`;
  }

  // The view and the items on show, which a URL may have left to their defaults.
  function shown() {
    const current = document.querySelector("nav a.current");
    const pinned = current ? { view: new URL(current.href).searchParams.get("view") } : {};
    for (const field of document.querySelectorAll("fieldset[data-key]")) pinned[field.dataset.key] = field.dataset.value;
    return pinned;
  }

  comppow.open = (parameters) => {
    history.pushState({}, "", withParameters(parameters, ""));
    window.dispatchEvent(new CustomEvent("_dashprivate_pushstate"));
  };
  comppow.openWith = (changes) => comppow.open(Object.fromEntries(new URLSearchParams(withParameters({ ...shown(), ...changes }))));
  comppow.rewrite = (changes) => {
    history.replaceState({}, "", withParameters({ ...shown(), ...changes }));
    return location.search;
  };

  let typing; // The timer of a redraw that waits for the next key.
  let awaited; // The stamp of the last redraw that was asked for.

  comppow.redraw = (changes) => {
    clearTimeout(typing);
    typing = undefined;
    awaited = String(performance.now());
    dash_clientside.set_props("query", { data: { search: comppow.rewrite(changes), at: awaited } });
  };

  comppow.reopen = () => {
    awaited = undefined;
    dash_clientside.set_props("url", { search: location.search });
  };

  // Dash does not see the controls rewrite the URL, so a link back to the address that it last opened looks to it
  // like no change.
  let opened = location.search;
  for (const name of ["_dashprivate_pushstate", "popstate"]) {
    window.addEventListener(name, () => {
      clearTimeout(typing);
      typing = awaited = undefined;
      if (location.search === opened) comppow.reopen();
      opened = location.search;
    });
  }

  // Resolves once the body shows what the controls say.
  async function settled() {
    if (typing) comppow.redraw({});
    const drawn = () => !awaited || document.querySelector(`[data-drawn="${awaited}"]`);
    while (!comppow.isLost() && !drawn()) await comppow.sleep(20);
    if (comppow.isLost()) throw new Error("The server is not answering, so what is shown may be out of date.");
  }

  async function current(selector) {
    await settled();
    const found = document.querySelector(`#body ${selector}`);
    if (!found) throw new Error("There is nothing to take with these settings.");
    return found;
  }

  async function copy() {
    const text = current(".export pre");
    // The clipboard's interface is absent on plain HTTP, except on loopback.
    if (navigator.clipboard) {
      // Safari lets only the click itself write, so the text goes in as a promise.
      const blob = text.then((each) => new Blob([each.textContent], { type: "text/plain" }));
      await Promise.all([blob, navigator.clipboard.write([new ClipboardItem({ "text/plain": blob })])]);
    } else {
      getSelection().selectAllChildren(await text);
      document.execCommand("copy");
    }
    const button = document.querySelector("button.copy");
    button.classList.add("done");
    setTimeout(() => button.classList.remove("done"), 1500);
  }

  async function download() {
    const { href } = await current(".export a.button");
    Object.assign(document.createElement("a"), { href, download: "" }).click();
  }

  const orTell = (work) => work.catch((error) => comppow.tell(error.message, "problem"));

  document.addEventListener("click", (event) => {
    const { target } = event;
    if (target.id === "theme") {
      const dark = getComputedStyle(root).colorScheme === "dark" || (!root.dataset.theme && matchMedia("(prefers-color-scheme: dark)").matches);
      localStorage.setItem("comppow-theme", (root.dataset.theme = dark ? "light" : "dark"));
    } else if (target.matches("button.copy")) orTell(copy());
    else if (target.matches(".export a.button")) event.preventDefault(), orTell(download());
    else if (target.matches("nav a") && !comppow.isLost()) comppow.tell("");
  });

  // A slider and its box hold one number. The box takes any, and the page says if it cannot be used.
  document.addEventListener("input", ({ target }) => {
    const key = target.closest("fieldset[data-number]")?.dataset.number;
    if (!key) return;
    const twin = target.type === "range" ? "typed" : "slid";
    if (target.value !== "") dash_clientside.set_props({ [twin]: key }, { value: Number(target.value) });
    comppow.rewrite({ [key]: target.value === "" ? null : target.value });
    clearTimeout(typing);
    typing = setTimeout(() => comppow.redraw({}), TYPING_PAUSE_MS);
  });

  // A browser drops a comma from a number box without a word, which would turn 1,5 into 15.
  document.addEventListener("beforeinput", (event) => {
    if (event.target.type !== "number" || !event.data?.includes(",")) return;
    event.preventDefault();
    document.execCommand("insertText", false, event.data.replace(",", "."));
  }, true);

  // Dash names a dropdown by its value alone, and a screen reader needs to hear what it is for.
  new MutationObserver(() => {
    for (const button of document.querySelectorAll("fieldset button.dash-dropdown")) {
      button.removeAttribute("aria-labelledby");
      button.ariaLabel = `${button.closest("fieldset").querySelector("legend").textContent}: ${button.textContent}`;
    }
  }).observe(root, { subtree: true, childList: true, characterData: true });

  // Dash opens a list with the focus on its chosen entry, where typing would be lost.
  document.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
    if (/^\S$/u.test(key) && !ctrlKey && !metaKey) document.querySelector("input.dash-dropdown-search")?.focus();
  }, true);

  // The grid moves focus from cell to cell, never into a link.
  document.addEventListener("keydown", ({ key, target }) => {
    if (key !== "Enter") return;
    if (target.matches(".ag-cell")) target.closest(".ag-row").querySelector("a")?.click();
    else if (typing) comppow.redraw({});
  });

  window.dash_clientside ??= {};
  (dash_clientside.comppow ??= {}).setParameter = () => {
    const { triggered, triggered_id: id } = dash_clientside.callback_context;
    const value = triggered.length === 1 ? triggered[0].value : null;
    if (!id || value === null || value === undefined) return;
    if (id.parameter) comppow.redraw({ [id.parameter]: value });
    else if (shown()[id.opens] !== value) comppow.open({ ...shown(), [id.opens]: value });
  };

  function link(text, href) {
    const open = () => comppow.open(Object.fromEntries(new URLSearchParams(href)));
    const onClick = (event) => event.ctrlKey || event.metaKey || (event.preventDefault(), open());
    return React.createElement("a", { href, onClick }, text);
  }

  window.dashAgGridComponentFunctions = {
    ItemLink: ({ value }) => link(value, withParameters({ id: value }, "")),
    Cell: ({ value, data, colDef }) => (data[`${colDef.field}-href`] ? link(value, data[`${colDef.field}-href`]) : value),
    Badge: ({ value }) => React.createElement("span", { className: `badge ${value}` }, value),
  };
})();
