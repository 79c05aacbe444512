// The page moves only when the reviewer moves it, so a key always answers the question on the screen.
const ACTIONS = { y: "yes", n: "no", u: "undo" };
const WORDS = { yes: "Yes", no: "No", undo: "Undo", class: "Class" };
const LISTS = { e: "edges", t: "types", c: "concepts", s: "subclasses", d: "decisions" };
const GLANCE_MS = 350; // Nobody has read what has been on the screen for less.
const POLL_MS = 1000;
const element = (id) => document.getElementById(id);
const made = (tag, properties, ...children) => {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
};

const blank = (name, find = "") => ({ name, find, pages: 1, place: 0, items: null });
const lists = Object.fromEntries(Object.values(LISTS).map((name) => [name, blank(name)]));
let list = lists.edges;
let requests = Promise.resolve();
// Each job is an answer: { list, item, action, text }. It is on its way, has failed, or is the last that was saved.
let [pending, failed, last] = [[], [], null];
let [restart, trouble, isStopped, changedAt, clickedAt, shownId] = ["kpce review", "", false, -Infinity, -Infinity];

const current = () => (list.name === "decisions" ? undefined : list.items?.[list.place]);
const inTurn = (work) => (requests = requests.then(work).finally(show));

function verdictOf(item) {
  const job = pending.findLast((each) => each.item.id === item.id && each.action !== "class");
  return job ? job.action.replace("undo", "") : item.verdict;
}

async function ask(path, body) {
  const sent = body && { method: "PUT", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, sent).catch(() => null);
  isStopped = !response || response.status === 404; // A later server on this port has another secret.
  if (isStopped) throw new Error("The server did not answer.");
  const answer = await response.json().catch(() => ({ detail: "The server failed. Its terminal says why." }));
  if (!response.ok) throw new Error(answer.detail);
  element("precision").textContent = answer.precision;
  trouble = "";
  return answer;
}

// Reads a list again, and stays on the item that is shown.
async function load(one) {
  if (one !== lists[one.name]) return;
  try {
    const answer = await ask(`items?${new URLSearchParams({ name: one.name, find: one.find, pages: one.pages })}`);
    restart = answer.restart;
    one.isSlow = !answer.items;
    if (one.isSlow) return;
    const [earlier, before] = [one.items, one.items?.[one.place]];
    Object.assign(one, { items: answer.items, version: answer.version, remark: answer.remark, more: answer.more });
    const place = one.items.findIndex((item) => item.id === before?.id);
    if (!earlier) one.place = one.find ? 0 : nextUndecided(one, 0);
    else if (before) one.place = place < 0 ? one.items.length : place;
    else one.place = Math.min(earlier.length, one.items.length);
    const isAsShown = before?.token === one.items[one.place]?.token && before?.id === one.items[one.place]?.id;
    const isOwnDoing = pending.some((job) => job.item.id === before?.id);
    if (one === list && earlier && !isAsShown && !isOwnDoing) changedAt = performance.now();
  } catch (error) {
    trouble = error.message;
  }
}

// The next item shows at once. Answers are saved in order, and one that fails is listed until it is dealt with.
function send(job) {
  failed = failed.filter((each) => each.item.id !== job.item.id);
  pending.push(job);
  inTurn(async () => {
    const { item, action, text } = job;
    let isInStep = false;
    try {
      const answer = await ask(`items/${item.id}`, { action, text, token: item.token });
      const copies = [...pending.map((each) => each.item), ...(job.list.items ?? [])];
      for (const copy of copies) if (copy.id === item.id) Object.assign(copy, answer.item);
      last = { ...job, done: answer.done };
      isInStep = answer.before === job.list.version && (!isBlocking(job) || job.list.name === "decisions");
      if (isInStep) job.list.version = answer.version;
      if (action === "class") element("correction").value = "";
      if (action === "class") element("correction").blur();
    } catch (error) {
      failed.push({ ...job, reason: error.message });
    }
    if (!isInStep && !isStopped && pending.length === 1) await load(job.list);
    pending.shift();
  });
}

// These can change the item's class, which the reviewer must see before answering.
const isBlocking = (job) => job.action === "class" || job.action === "undo";
const canAnswer = (item) => item && !isStopped && !pending.some((job) => job.item.id === item.id && isBlocking(job));

function answer(action) {
  const item = current();
  if (!canAnswer(item) || performance.now() - changedAt < GLANCE_MS) return;
  send({ list, item, action, text: item.class_id ?? "" });
  if (action !== "undo") list.place = list.find ? list.place + 1 : nextUndecided(list, list.place + 1);
}

function undoLast() {
  const job = pending.at(-1) ?? last;
  if (!job || job.action === "undo" || isStopped) return;
  list = lists[job.list.name] = job.list;
  list.place = Math.max(list.items.findIndex((item) => item.id === job.item.id), 0);
  element("find").value = list.find;
  send({ list, item: job.item, action: "undo" });
}

function nextUndecided(one, from) {
  const found = one.items.findIndex((item, place) => place >= from && !verdictOf(item));
  return found < 0 ? one.items.length : found;
}

function open(name, find = lists[name].find) {
  if (find !== lists[name].find || name === "decisions") lists[name] = blank(name, find);
  const one = (list = lists[name]);
  element("find").value = find;
  inTurn(() => load(one));
}

function focusOn(field) {
  element("link").hidden = false;
  element(field).focus();
  element(field).select();
}

const COMMANDS = {
  arrowleft: () => (list.place = Math.max(list.place - 1, 0)),
  arrowright: () => (list.place = Math.min(list.place + 1, list.items?.length ?? 0)),
  j() {
    if (!list.items) return;
    const next = nextUndecided(list, list.place + 1);
    list.place = next < list.items.length ? next : nextUndecided(list, 0);
  },
  g: () => current()?.concept && search(current().concept),
  k: () => current()?.linked && search(current().linked),
  f: () => focusOn("find"),
  // The field takes the keys even where the class is fixed, so that a class's name is never typed as verdicts.
  l: () => focusOn(current() ? "correction" : "find"),
  m() {
    if (!list.more) return;
    const one = Object.assign(list, { pages: list.pages + 1, more: false, version: undefined });
    inTurn(() => load(one));
  },
  z: undoLast,
  r() {
    for (const job of isStopped ? [] : failed) {
      send({ ...job, item: job.list.items.find((item) => item.id === job.item.id) ?? job.item });
    }
  },
  x: () => (failed = []),
};

function search(text, name = "concepts") {
  lists[name] = blank(name, text);
  open(name);
}

function press(key) {
  if (key in ACTIONS) answer(ACTIONS[key]);
  else if (key in LISTS) open(LISTS[key], key === "c" && list.name === "concepts" ? "" : undefined);
  else COMMANDS[key]();
  show();
}

// A letter of another script, such as Cyrillic, counts as the Latin letter on the same key.
function keyOf({ key, code }) {
  const isForeign = key === "Process" || (/^[\p{L}\p{M}]+$/u.test(key) && !/\p{Script=Latin}/u.test(key));
  return (isForeign ? code.replace("Key", "") : key).toLowerCase();
}

// The second half of a double click would land on whatever the first has brought up.
function isSecondClick(event) {
  const isSecond = event.detail > 1 || event.timeStamp - clickedAt < GLANCE_MS;
  clickedAt = event.timeStamp;
  return isSecond;
}

function fill(id, text) {
  if (element(id).textContent !== (text ?? "")) element(id).textContent = text; // Leaves a selection as it is.
  element(id).hidden = !text;
}

function show() {
  const item = current();
  const enabled = { g: item?.concept, k: item?.linked, z: !isStopped, r: !isStopped };
  for (const key in ACTIONS) enabled[key] = item && !isStopped;
  for (const button of document.querySelectorAll("[data-key]")) {
    const key = button.dataset.key;
    button.disabled = key in enabled && !enabled[key];
    if (key in LISTS) button.ariaPressed = LISTS[key] === list.name;
    if (key in ACTIONS) button.ariaPressed = Boolean(item) && ACTIONS[key] === verdictOf(item);
  }
  element("find").placeholder = element("find").ariaLabel =
    list.name === "decisions" ? "Find a decision" : "Find any concept";
  element("more").hidden = !list.more || Boolean(item);
  fill("remark", list.remark);
  showPlace(item);
  showItem(item);
  showDecisions();
  showSaving();
}

function showPlace(item) {
  const all = list.items ?? [];
  const decided = all.filter(verdictOf).length;
  const place = `${Math.min(list.place + 1, all.length)} of ${all.length}, ${decided} decided`;
  element("place").textContent = list.name === "decisions" ? `${all.length} shown` : place;
  let heading = item?.question ?? "That was the last one.";
  if (!list.items) heading = list.isSlow ? "Still reading all the edges. Go on with E or T meanwhile." : "Loading…";
  else if (!all.length) heading = list.find ? "Nothing matches." : "There are none.";
  else if (list.name === "decisions") heading = "";
  else if (!item && decided < all.length) heading = `That was the last one. Undecided: ${all.length - decided}.`;
  fill("question", heading);
}

function showItem(item) {
  const field = element("correction");
  element("item").hidden = !item;
  if (item?.id !== shownId) [field.value, document.querySelector("main").scrollTop] = ["", 0];
  shownId = item?.id;
  if (!item) return;
  const [before, concept, after] = item.evidence;
  if (element("evidence").shown !== item) {
    element("evidence").replaceChildren(before.trimStart(), made("mark", {}, concept), after);
  }
  element("evidence").shown = item;
  for (const id of ["note", "yes", "no"]) fill(id, item[id]);
  fill("class", item.class_text);
  element("link").hidden = Boolean(item.fixed) && document.activeElement !== field;
  field.readOnly = Boolean(item.fixed);
  field.placeholder = item.fixed ? `${item.fixed} Press Esc.` : "id, label or none";
}

// An undone decision keeps its row, so that no other row moves under the pointer.
function showDecisions() {
  const [one, all] = [list, (list.name === "decisions" && list.items) || []];
  if (element("decided").shown !== all) {
    const row = (item) => {
      const onclick = (event) => isSecondClick(event) || (send({ list: one, item, action: "undo" }), show());
      const parts = [made("b"), made("span", { dir: "auto" }, item.statement), made("button", { onclick }, "Undo")];
      return made("li", { className: "row" }, ...parts);
    };
    element("decided").replaceChildren(...all.map(row));
    element("decided").shown = all;
  }
  [...element("decided").children].forEach((row, place) => {
    row.firstChild.textContent = WORDS[all[place].answer] ?? "–";
    row.lastChild.disabled = !all[place].answer || !canAnswer(all[place]);
  });
}

function showSaving() {
  const told = (job) => `${WORDS[job.action]}: ${job.item.statement}.`;
  const job = pending.at(-1) ?? last;
  const saved = last && (last.done || `${last.action === "undo" ? "Undid" : "Saved"} ${told(last).replace("Undo: ", "")}`);
  element("last").textContent = pending.length ? `Saving ${told(job)}` : (saved ?? "Each answer is saved at once.");
  document.querySelector("[data-key=z]").hidden = !job || job.action === "undo";
  const stopped = `The server has stopped. To go on, run this, and open the address that it prints:\n${restart}`;
  const lines = [isStopped ? stopped : trouble, ...failed.map((each) => `Not saved. ${told(each)} ${each.reason}`)];
  fill("error-text", lines.filter(Boolean).join("\n"));
  element("error").hidden = element("error-text").hidden;
  element("remedies").hidden = !failed.length;
}

// Shows what other tabs and reviewers have decided, and notices if the server has gone.
async function poll() {
  if (!document.hidden) {
    await inTurn(async () => {
      const state = await ask("state").catch((error) => void (trouble = error.message));
      if (state && state.version !== list.version) await load(list);
    });
  }
  setTimeout(poll, POLL_MS);
}

document.addEventListener("keydown", (event) => {
  const key = keyOf(event);
  if (event.target.matches("input")) {
    if (key === "escape") (event.target.blur(), show());
  } else if (event.repeat && key === "enter") event.preventDefault();
  else if (!(event.repeat || event.ctrlKey || event.metaKey || event.altKey)) {
    if (![ACTIONS, LISTS, COMMANDS].some((keys) => key in keys)) return;
    event.preventDefault();
    press(key);
  }
});
for (const button of document.querySelectorAll("[data-key]")) {
  const key = button.dataset.key;
  button.onclick = (event) => {
    if (!("ynuzrx".includes(key) && isSecondClick(event))) press(key);
    if (event.detail) button.blur(); // Otherwise the space bar, pressed to scroll, would click it again.
  };
}
element("search").onsubmit = (event) => {
  event.preventDefault();
  element("find").blur();
  search(element("find").value, list.name === "decisions" ? list.name : "concepts");
  show();
};
element("link").onsubmit = (event) => {
  event.preventDefault();
  const [item, text] = [current(), element("correction").value.trim()];
  if (text && canAnswer(item)) send({ list, item, action: "class", text });
  show();
};
addEventListener("beforeunload", (event) => (pending.length || failed.length) && event.preventDefault());
inTurn(() => load(list)).then(poll);
