"use strict";

const byId = (id) => document.getElementById(id);
const NOTES = {
  no_concepts: "No concept reaches the threshold.",
  no_text: "The abstract is blank.",
  unreadable_text: "This model cannot read the abstract's language.",
};
let latest = 0;

function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

// A concept inside another is a mark inside a mark. One that crosses another's end is drawn in two parts.
function highlight(text, concepts) {
  const characters = Array.from(text); // Offsets count code points, and JavaScript's strings do not.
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

async function ask(entity) {
  const token = byId("token").value.trim();
  const response = await fetch("v1/concepts", {
    method: "POST",
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    body: JSON.stringify({ entities: [entity] }),
  });
  if (response.status === 401) byId("token-field").hidden = false;
  const body = await response.json().catch(() => ({}));
  if (response.ok) return body.results[0];
  throw new Error(body.detail?.[0]?.msg ?? body.detail ?? `The server answered ${response.status}.`);
}

function show(text, result) {
  byId("message").textContent = result.truncated
    ? `Only the first ${result.chars_read} characters were read.`
    : (NOTES[result.status] ?? "");
  byId("topic").textContent = result.topic;
  byId("text").replaceChildren(highlight(text, result.concepts));
  byId("concepts").replaceChildren(
    ...result.concepts.map((c) => element("tr", element("td", c.concept), element("td", c.score.toFixed(2)))),
  );
  byId("table").hidden = result.concepts.length === 0;
  const evidence = (type) => Array.from(text).slice(type.start, type.end).join("");
  const cells = (type) => [type.class_label, type.score.toFixed(2), evidence(type)].map((it) => element("td", it));
  byId("types").replaceChildren(...result.types.map((type) => element("tr", ...cells(type))));
  byId("types-table").hidden = result.types.length === 0;
  byId("result").hidden = result.topic === null;
}

byId("form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const turn = ++latest;
  const entity = { name: byId("name").value || null, abstract: byId("abstract").value };
  byId("result").hidden = true;
  byId("message").textContent = "Reading…";
  try {
    const result = await ask(entity);
    if (turn === latest) show(entity.abstract, result);
  } catch (error) {
    if (turn === latest) byId("message").textContent = error.message;
  }
});
