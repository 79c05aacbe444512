const VERDICTS = { y: "yes", n: "no", u: "none" };
const LISTS = { e: "edges", t: "types", c: "concepts", s: "subclasses" };
const QUESTIONS = {
  edges: (item) => `Is ${item.name} a “${item.concept}”?`,
  types: (item) => `Is ${item.name} in the class “${item.concept}”?`,
  concepts: (item) => `Accept “${item.concept}” for all its ${item.edges} new edges?`,
  subclasses: (item) => `Is every “${item.name}” a “${item.concept}”?`,
};
const element = (id) => document.getElementById(id);

let items = { edges: [], types: [], concepts: [], subclasses: [] };
let list = "edges";
const places = { edges: 0, types: 0, concepts: 0, subclasses: 0 };
let saving = Promise.resolve();
let unsaved = 0;

async function ask(path, method = "GET") {
  const response = await fetch(path, { method });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  element("precision").textContent = answer.precision;
  return answer;
}

function show() {
  const all = items[list];
  const item = all[places[list]];
  const decided = all.filter((each) => each.verdict !== "none").length;
  element("place").textContent = `${item ? places[list] + 1 : all.length} of ${all.length}, ${decided} decided`;
  for (const button of document.querySelectorAll("button")) {
    const key = button.dataset.key;
    button.ariaPressed = LISTS[key] === list || (key !== "u" && key in VERDICTS && VERDICTS[key] === item?.verdict);
  }
  element("link").hidden = !item || !(items.linked || item.isFixed) || list === "subclasses";
  element("other").hidden = Boolean(item?.isFixed);
  if (!item) {
    element("question").textContent = all.length ? "That was the last one." : "There are none.";
    element("evidence").textContent = "Each verdict is saved as you give it. Stop the server with Ctrl-C.";
    return;
  }
  element("question").textContent = QUESTIONS[list](item);
  const about = item.description ? `: ${item.description}` : "";
  element("class").textContent = item.class
    ? `It will be written as ${item.isHead ? "a kind of " : ""}${item.class}${about}`
    : "It is linked to no class.";
  const [before, concept, after] = item.evidence;
  const mark = Object.assign(document.createElement("mark"), { textContent: concept });
  element("evidence").replaceChildren(before, mark, after);
}

function nextUndecided(name, from) {
  const found = items[name].findIndex((item, place) => place >= from && item.verdict === "none");
  return found < 0 ? items[name].length : found;
}

// The next item shows at once. Verdicts are saved in order, and one that fails comes back.
function decide(verdict) {
  const [name, place] = [list, places[list]];
  const item = items[name][place];
  if (!item) return;
  const earlier = item.verdict;
  item.verdict = verdict;
  if (verdict !== "none") places[name] = nextUndecided(name, place + 1);
  element("error").textContent = "";
  unsaved += 1;
  saving = saving
    .then(() => ask(`items/${item.id}/${verdict}`, "PUT"))
    .catch((error) => {
      item.verdict = earlier;
      [list, places[name]] = [name, Math.min(place, places[name])];
      element("error").textContent = `The verdict was not saved: ${error.message}`;
      show();
    })
    .finally(() => (unsaved -= 1));
}

// The class is saved after the verdicts that are on their way, and the lists are then read again.
function correct(event) {
  event.preventDefault();
  const [item, field] = [items[list][places[list]], element("correction")];
  const path = `classes/${item.id}?${new URLSearchParams({ name: field.value })}`;
  if (!field.value.trim()) return;
  saving = saving
    .then(() => ask(path, "PUT"))
    .then(() => ask("items"))
    .then((answer) => {
      [items, field.value, element("error").textContent] = [answer, "", ""];
      field.blur();
      show();
    })
    .catch((error) => (element("error").textContent = `The class was not saved: ${error.message}`));
}

function press(key) {
  if (key in VERDICTS) decide(VERDICTS[key]);
  else if (key in LISTS) list = LISTS[key];
  else if (key === "arrowleft") places[list] = Math.max(places[list] - 1, 0);
  else if (key === "arrowright") places[list] = Math.min(places[list] + 1, items[list].length);
  show();
}

ask("items").then(
  (answer) => {
    items = answer;
    for (const name in places) places[name] = nextUndecided(name, 0);
    show();
    document.addEventListener("keydown", (event) => {
      const [key, field] = [event.key.toLowerCase(), element("correction")];
      if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
      if (event.target === field) {
        if (key === "escape") field.blur();
      } else if (key === "l") {
        event.preventDefault();
        field.focus();
      } else press(key);
    });
    element("link").onsubmit = correct;
    for (const button of document.querySelectorAll("button")) button.onclick = () => press(button.dataset.key);
  },
  (error) => (element("error").textContent = error.message),
);
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
