// Brings the markup in `pane` to life. `pane.pick(key)` is the user's choice of a line, which goes to `picked`.
function sourcePane(pane, picked) {
  let chosen = "", file = "", moved = false;
  const code = () => pane.querySelector(".fa-code");
  const find = (name, value) => [...pane.querySelectorAll(`.fa-code [data-${name}="${CSS.escape(value)}"]:not(.fa-gap)`)][0];

  function showFile(name) {
    file = name;
    for (const section of pane.querySelectorAll("section")) section.hidden = section.dataset.file !== name;
    for (const tab of pane.querySelectorAll(".fa-file")) tab.setAttribute("aria-pressed", tab.dataset.file === name);
  }

  function reveal(row) {
    if (!row) return;
    showFile(row.parentElement.dataset.file);
    const box = code(), top = row.offsetTop - box.scrollTop;
    if (top < 20 || top > box.clientHeight - 40) box.scrollTop = row.offsetTop - box.clientHeight / 3;
  }

  function mark() {
    pane.querySelector(".fa-chosen")?.classList.remove("fa-chosen");
    const row = find("line", chosen);
    row?.classList.add("fa-chosen");
    return row;
  }

  let pending = false; // the chosen line is yet to be shown
  function settle() {
    if (!code()) return;
    const row = mark();
    showFile(find("file", file) ? file : pane.querySelector("section").dataset.file);
    if (!code().clientHeight) return;
    if (row && pending) reveal(row), pending = false;
    else if (!row && !moved) reveal(find("line", code().dataset.start));
  }

  pane.choose = (key) => {
    pending = Boolean(key), chosen = key;
    settle();
  };
  pane.pick = (key) => {
    moved = true;
    pane.choose(key);
    picked(key);
  };
  pane.fill = (html) => {
    const {scrollTop = 0, scrollLeft = 0} = code() ?? {}, before = find("line", chosen)?.offsetTop;
    const names = () => [...pane.querySelectorAll(".fa-file")].map((tab) => tab.dataset.file).join(), had = names();
    pane.innerHTML = html;
    moved &&= names() === had;
    if (!code()) return;
    showFile(file);
    const shift = mark()?.offsetTop - before; // remarks may have come in above it
    code().scrollTo(scrollLeft, scrollTop + (shift || 0));
    settle();
  };

  pane.addEventListener("click", ({target}) => {
    const {key, line, file: name} = target.closest("[data-key], [data-line], .fa-file")?.dataset ?? {};
    if (name !== undefined) moved = true, showFile(name), code().scrollTo(0, 0);
    else if (key !== undefined) pane.pick(key);
    else if (line !== undefined && !getSelection().toString()) pane.pick(line === chosen ? "" : line);
  });
  pane.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target.dataset.key) return pane.pick(event.target.dataset.key);
    if (event.key === "Escape") return pane.pick("");
    const step = {ArrowDown: 1, ArrowUp: -1}[event.key], row = find("line", chosen);
    if (!step || !row) return;
    const rows = [...row.parentElement.querySelectorAll(".fa-costed, .fa-chosen")], next = rows[rows.indexOf(row) + step];
    event.preventDefault();
    if (next) pane.pick(next.dataset.line);
  });
  for (const name of ["wheel", "pointerdown"]) pane.addEventListener(name, () => moved = true, {passive: true});
  new ResizeObserver(settle).observe(pane);
  return pane;
}
