// Plays a film (explorer/charts/film.py) in the chip diagram, and keeps the Gantt chart's cursor at the same time.
function chipPlayer(box) {
  const SECONDS_ACROSS = 20, JUST_AFTER = 1e-6; // so that a step lands inside the instruction that starts there
  box.innerHTML = `<div class="fa-controls">
    <button class="fa-button" name="play">Play</button><button class="fa-button" name="back">Step back</button>
    <button class="fa-button" name="step">Step</button><input type="range" step="any" aria-label="Cursor (µs)"><output></output>
    </div><div></div>`;
  const [play, back, step, slider, clock] = box.firstChild.children, stage = box.lastChild;
  let film, drawn, time, frame, isPlaced = false; // by the user

  const model = (id) => window.Bokeh?.documents.map((each) => each.get_model_by_id(id)).findLast(Boolean);
  const visible = () => {
    const {start = 0, end = Infinity} = model(film.range) ?? {};
    return [Math.max(start, film.window[0]), Math.min(end, film.window[1])];
  };
  const nearest = (times, to) => times.reduce((best, each) => Math.abs(each - to) < Math.abs(best - to) ? each : best);
  const shown = () => film.stills ? nearest(film.stills, time) : time;
  const all = (selector) => [...stage.querySelectorAll(selector)];

  function rowsAt(table, now) {
    const rows = [], names = Object.keys(table ?? {});
    table?.begin.forEach((begin, row) => {
      if (begin <= now && now < table.end[row]) rows.push(Object.fromEntries(names.map((name) => [name, table[name][row]])));
    });
    return rows;
  }

  const words = (row) => `${film.stages[row.stage]} of tile ${row.tile}`;
  function hold(cell, row, now) {
    cell.className = row ? "fa-held" + (now < row.written ? " fa-filling" : "") : "";
    cell.style.setProperty("--stage", row ? film.colours[row.stage] : "");
    cell.textContent = row && String(row.tile).length * 5 <= (cell.room ?? Infinity) ? row.tile : "";
    row ? cell.title = words(row) : cell.removeAttribute("title");
    return cell;
  }

  function shape(name, attributes, ...content) {
    const made = document.createElementNS("http://www.w3.org/2000/svg", name);
    for (const each of Object.entries(attributes)) made.setAttribute(...each);
    made.append(...content);
    return made;
  }

  // An instruction that takes two paths, into a unit and out of it, spends half of its time on each.
  function movingTile(row, now) {
    const {op, into, pipe, paths} = film.lines[row.line], way = paths.length * (now - row.begin) / (row.end - row.begin);
    const key = paths[Math.floor(way)], path = stage.querySelector(`[data-path="${key}"] > path`);
    if (!path) return [];
    const {x, y} = path.getPointAtLength(way % 1 * path.getTotalLength()), width = Math.max(18, 7 * String(row.tile).length + 4);
    const side = row.core && stage.querySelector('[data-unit="2.V"]') ? row.core - 1.5 : 0; // the two cores share a path
    const [left, down] = pipe === "V" ? [x, y + 4 * side] : [x + (width + 1) * side, y];
    const place = {transform: `translate(${left} ${down})`, style: `--stage: ${film.colours[row.stage]}`, "data-on": key};
    return shape("g", place, shape("title", {}, `${words(row)}: ${op} → ${into}`),
      shape("rect", {x: -width / 2, y: -7, width, height: 14, rx: 3}), shape("text", {}, row.tile));
  }

  function draw() {
    const now = shown(), work = rowsAt(film.work, now);
    slider.value = now;
    clock.textContent = `${now.toFixed(3)} µs`;
    model(film.cursor)?.setv({location: box.checkVisibility() ? now : null}, {sync: false});
    for (const unit of all("[data-unit]")) {
      const row = work.find((each) => `${each.core}.${film.lines[each.line].pipe}` === unit.dataset.unit);
      unit.replaceChildren(...row ? [hold(document.createElement("i"), row), `${film.stages[row.stage]}: ${film.lines[row.line].op}`] : []);
    }
    for (const strip of all("[data-region]")) {
      const cells = strip.querySelectorAll("i"), rows = rowsAt(film.slots[strip.dataset.region], now);
      const isWhole = cells.length == strip.dataset.slots;
      cells.forEach((cell, slot) => hold(cell, isWhole ? rows.findLast((row) => row.slot == slot) : rows[slot], now));
    }
    for (const credits of all("[data-credits]")) {
      const [row] = rowsAt(film.credits[credits.dataset.credits], now);
      credits.textContent = row ? `credits: ${row.count}` : "";
    }
    stage.querySelector(".fa-tiles").replaceChildren(...work.flatMap((row) => movingTile(row, now)));
  }

  function measure() {
    for (const cell of all(".fa-slots i")) cell.room = cell.clientWidth || undefined;
  }

  function pause() {
    cancelAnimationFrame(frame);
    frame = undefined, play.textContent = "Play";
  }

  function start() {
    const [first, last] = visible();
    if (!(first <= time && time < last)) time = first;
    play.textContent = "Pause";
    box.scrollIntoView({block: "nearest"});
    let before;
    frame = requestAnimationFrame(function advance(stamp) {
      const [first, last] = visible();
      box.seek(time + Math.max(last - first, 0) * Math.min(stamp - (before ?? stamp), 250) / 1000 / SECONDS_ACROSS);
      before = stamp;
      time < last && box.checkVisibility() ? frame = requestAnimationFrame(advance) : pause();
    });
  }

  function stepTo(direction) {
    const stops = film.stills ?? film.work.begin.map((begin) => begin + JUST_AFTER), now = shown();
    const ahead = stops.filter((stop) => direction * (stop - now) > JUST_AFTER / 2);
    pause();
    if (ahead.length) box.seek(nearest(ahead, now));
  }

  function move(to) {
    time = Math.min(Math.max(to, film.window[0]), film.window[1]);
    draw();
  }

  box.seek = (to) => film && (isPlaced = true, move(to));
  // `scene` has the drawing, and a film of the stretch in view. The cursor stays where the user put it, if it can.
  box.show = (scene) => {
    film = scene.html ? scene : undefined;
    if (scene.run !== drawn) {
      pause();
      stage.innerHTML = scene.html ?? "", drawn = scene.run, isPlaced &&= !scene.hangs;
      measure();
    }
    if (!film) return;
    [slider.min, slider.max] = film.window;
    if (film.go_to != null) box.seek(film.go_to);
    else move(isPlaced && film.window[0] <= time && time <= film.window[1] ? time : film.start);
  };
  play.onclick = () => frame ? pause() : film && start();
  back.onclick = () => film && stepTo(-1);
  step.onclick = () => film && stepTo(1);
  slider.oninput = () => box.seek(slider.valueAsNumber);
  new ResizeObserver(() => film && (measure(), draw())).observe(stage);
  return box;
}
