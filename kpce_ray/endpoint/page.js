"use strict";

const byId = (id) => document.getElementById(id);
const LANGUAGES = new Intl.DisplayNames("en", { type: "language" });
const NO_TOKEN = "This server needs its token. Enter the value of KPCE_TOKEN that it was started with.";
const WRONG_TOKEN = "That token is wrong. Enter the value of KPCE_TOKEN that the server was started with.";
const EVIDENCE_CHARS = 200;
let latest = 0;

function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

// A concept inside another is a mark inside a mark. One that crosses another's end is drawn in two parts.
function highlight(characters, concepts) {
  const outermostFirst = [...concepts].sort((a, b) => a.start - b.start || b.end - a.end);
  const cuts = [...new Set([0, characters.length, ...concepts.flatMap((c) => [c.start, c.end])])].sort((a, b) => a - b);
  const open = [{ node: document.createDocumentFragment() }];
  cuts.slice(1).forEach((end, index) => {
    const covering = outermostFirst.filter((c) => c.start <= cuts[index] && end <= c.end);
    covering.forEach((concept, depth) => {
      if (open[depth + 1]?.concept === concept) return;
      const node = Object.assign(element("mark"), { title: `${concept.concept}: ${concept.score.toFixed(2)}` });
      open[depth].node.append(node);
      open.splice(depth + 1, Infinity, { concept, node });
    });
    open.length = covering.length + 1;
    open.at(-1).node.append(characters.slice(cuts[index], end).join(""));
  });
  return open[0].node;
}

function askForToken(message) {
  byId("token-field").hidden = false;
  byId("token").select();
  throw new Error(message);
}

async function ask(entity) {
  const token = byId("token").value.trim();
  if (/[^!-~]/.test(token)) askForToken(WRONG_TOKEN); // No token has such a character, and a header cannot carry all.
  const response = await fetch("v1/concepts", {
    method: "POST",
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    body: JSON.stringify({ entities: [entity] }),
  }).catch(() => {
    throw new Error("The server does not answer. If it has stopped, start it again with kpce serve.");
  });
  if (response.status === 401) askForToken(token ? WRONG_TOKEN : NO_TOKEN);
  const body = await response.json().catch(() => ({}));
  if (response.ok) return body;
  throw new Error(body.detail?.[0]?.msg ?? body.detail ?? `The server answered ${response.status}.`);
}

function row(name, score, evidence) {
  const item = element("li", Object.assign(element("b", name), { dir: "auto" }));
  item.append(element("span", `score ${score.toFixed(2)}`));
  if (evidence) item.append(Object.assign(element("q", evidence), { className: "note", dir: "auto" }));
  return item;
}

function list(id, rows, otherwise) {
  byId(id).replaceChildren(...(rows.length ? rows : [element("li", otherwise)]));
}

function whyNoTypes({ threshold, type_threshold }) {
  if (threshold && !type_threshold) return "This model predicts no types.";
  return type_threshold > 1 ? "This model is not precise enough to give types." : "No class reaches the threshold.";
}

function thresholds({ threshold, type_threshold }) {
  const ofTypes = type_threshold && type_threshold <= 1 ? ` and ${type_threshold} for types` : "";
  return threshold ? `, which is ${threshold} for concepts${ofTypes}` : "";
}

function named(language) {
  const name = LANGUAGES.of(language);
  return name === language ? `the language ${language}` : `${name} (${language})`;
}

function whyUnread({ status, language }) {
  if (status === "no_text") return "The abstract is blank.";
  if (status !== "unreadable_text") return "";
  return (
    `The abstract is in ${language ? named(language) : "a language"}, which this model does not read. ` +
    "Train a model on abstracts in that language. If the language is wrong, enter its code above, such as en."
  );
}

function show(text, answer) {
  const [result] = answer.results;
  byId("message").textContent = whyUnread(result);
  if (whyUnread(result)) return;
  const characters = Array.from(text); // Offsets count code points, and JavaScript's strings do not.
  const evidence = ({ start, end }) =>
    characters.slice(start, Math.min(end, start + EVIDENCE_CHARS)).join("") + (end > start + EVIDENCE_CHARS ? "…" : "");
  list("concepts", result.concepts.map((it) => row(it.concept, it.score)), "No phrase reaches the threshold.");
  list("types", result.types.map((it) => row(it.class_label, it.score, evidence(it))), whyNoTypes(answer));
  byId("thresholds").textContent = thresholds(answer);
  byId("read-as").textContent = result.language ? `The abstract was read as ${named(result.language)}.` : "";
  byId("topic").textContent = result.topic;

  const read = result.truncated ? result.chars_read : characters.length;
  const [some, all] = [read, characters.length].map((count) => count.toLocaleString("en"));
  byId("text").replaceChildren(highlight(characters.slice(0, read), result.concepts));
  const unread = Object.assign(element("span", characters.slice(read).join("")), { id: "unread" });
  if (result.truncated) byId("text").append(unread);
  byId("read").textContent = `Only the first ${some} of ${all} characters were read (complete.max_chars).`;
  byId("cut").hidden = !result.truncated;
  byId("result").hidden = false;
  byId("text").scrollTop = 0;
  byId("result").scrollIntoView();
}

byId("to-unread").addEventListener("click", (event) => {
  event.preventDefault();
  byId("text").scrollTop = byId("unread").offsetTop - byId("text").clientHeight / 2;
  byId("text").scrollIntoView({ block: "nearest" });
});

byId("form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const turn = ++latest;
  const [name, language] = ["name", "language"].map((id) => byId(id).value || null);
  const entity = { name, abstract: byId("abstract").value, language };
  byId("result").hidden = true;
  byId("message").textContent = "Reading…";
  try {
    const answer = await ask(entity);
    if (turn === latest) show(entity.abstract, answer);
  } catch (error) {
    if (turn === latest) byId("message").textContent = error.message;
  }
});
