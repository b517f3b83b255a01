// Changing the store from the page: importing files and folders, and renaming or removing an item.
(() => {
  const comppow = (window.comppow ??= {});
  const root = document.documentElement;
  const MAX_UPLOAD_BYTES = 256 * 2 ** 20;
  const MAX_UPLOAD_FILES = 900;
  const writable = () => document.getElementById("import") !== null;

  // The files under a dropped entry, each with its path.
  async function* filesIn(entry) {
    if (entry.isFile) return yield [await new Promise((resolve, reject) => entry.file(resolve, reject)), entry.fullPath];
    const reader = entry.createReader();
    for (;;) {
      const batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
      if (!batch.length) return;
      for (const each of batch) if (!each.name.startsWith(".")) yield* filesIn(each);
    }
  }

  async function dropped({ items }) {
    // The list is emptied as soon as the event's handler first waits.
    const sources = [...items].filter((item) => item.kind === "file").map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
    const files = [];
    for (const [entry, file] of sources) {
      if (!entry?.isDirectory) files.push([file, file.name]);
      else for await (const each of filesIn(entry)) if (files.push(each) > MAX_UPLOAD_FILES) break;
    }
    return files;
  }

  async function upload(files) {
    if (!files.length) return comppow.tell("That holds no file.", "problem");
    if (files.length > MAX_UPLOAD_FILES || files.reduce((sum, [file]) => sum + file.size, 0) > MAX_UPLOAD_BYTES) {
      return comppow.tell(`The limit is 256 MiB in ${MAX_UPLOAD_FILES} files here. "comppow import" takes more.`, "problem");
    }
    const body = new FormData();
    for (const [file, path] of files) body.append("files", file, path);
    comppow.tell(`Importing ${files.length > 3 ? `${files.length} files` : files.map(([file]) => file.name).join(", ")}…`, "warning");
    const answer = await comppow.ask("upload", { method: "POST", body });
    if (answer.error) return comppow.tell(answer.error, "problem");
    comppow.tell(answer.warning ?? "", "warning");
    comppow.open({ id: answer.profile ?? answer.id });
  }

  for (const name of ["dragenter", "dragover", "dragleave", "drop"]) {
    document.addEventListener(name, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      root.classList.toggle("dropping", writable() && (name === "dragover" || name === "dragenter"));
      if (name !== "drop") return;
      if (!writable()) comppow.tell("This dashboard is read-only, so it imports nothing.", "problem");
      else dropped(event.dataTransfer).then(upload, (error) => comppow.tell(`Cannot read it: ${error.message}`, "problem"));
    });
  }

  const element = (tag, properties, ...children) => {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  };

  // Asks before a change. The dialog stays open, with the reason, if the server refuses.
  // Where other items stand in the way, it offers to take them too.
  function confirmChange(verb, question, change, done) {
    const refusal = element("p", { className: "problem", role: "alert", hidden: true });
    const cancel = element("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
    const proceed = element("button", {}, verb);
    const form = element("form", {}, question, refusal, element("div", { className: "buttons" }, proceed, cancel));
    const others = [];
    const dialog = element("dialog", { ariaLabel: verb, onclose: () => dialog.remove() }, form);
    form.onsubmit = async (event) => {
      event.preventDefault();
      const body = new URLSearchParams(change());
      for (const id of others) body.append("id", id);
      const answer = await comppow.ask(verb.toLowerCase(), { method: "POST", body });
      if (answer.users) proceed.textContent = `${verb} all ${1 + others.push(...answer.users)}`, cancel.focus();
      Object.assign(refusal, { textContent: answer.error, hidden: !answer.error });
      if (!answer.error) dialog.close(), done();
    };
    document.body.append(dialog);
    dialog.showModal();
  }

  document.addEventListener("click", ({ target }) => {
    const { id, name } = target.closest(".manage")?.dataset ?? {};
    if (target.id === "import") {
      const input = element("input", { type: "file", multiple: true });
      input.onchange = () => input.files.length && upload([...input.files].map((file) => [file, file.name]));
      input.click();
    } else if (target.matches("button.rename")) {
      const input = element("input", { value: name, required: true });
      confirmChange("Rename", element("label", {}, "New name", input), () => ({ id, name: input.value }), () => comppow.open({ id }));
    } else if (target.matches("button.remove")) {
      confirmChange("Remove", element("p", {}, `Remove ${name || id} from the store? This cannot be undone.`), () => ({ id }), () => comppow.open({ view: "overview" }));
    }
  });
})();
