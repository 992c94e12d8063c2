// The server draws the page. This script keeps it fresh, and sends its forms to the JSON API.

const POLL_MS = 1500;
const IN_VIEW_MS = 200;
// A second tap or key press this soon must not answer the next question.
const SETTLE_MS = 450;
const NOTICE_MS = 3000;
const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
// What the person or this script sets, and a redrawing leaves alone.
const KEPT_ATTRIBUTES = ["open", "aria-busy"];

const byId = (id) => document.getElementById(id);
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// ---- Talking to the server

class Refused extends Error {}

async function post(path, body, headers = {}) {
  const response = await fetch(path, {
    method: "POST",
    body,
    headers: { Authorization: `Bearer ${sessionStorage.token}`, "Content-Type": "application/json", ...headers },
  });
  if (response.status === 401) lock();
  if (response.ok) return response.json();
  const isJson = response.headers.get("Content-Type") === "application/json";
  throw new Refused(isJson ? (await response.json()).error : `The server says: ${await response.text()}`);
}

function lock() {
  if (sessionStorage.token) notify("That token is not this server's. It may have been restarted.", "error");
  delete sessionStorage.token;
  byId("unlock").hidden = false;
}

function unlock(token) {
  sessionStorage.token = token;
  byId("unlock").hidden = true;
  notify("");
  refresh();
}

// The token follows a #, so that no request carries it in its address.
function enter() {
  const linked = location.hash.match(/^#token=(.+)/);
  history.replaceState(null, "", location.pathname);
  const token = linked ? linked[1] : sessionStorage.token;
  if (token) unlock(token);
  else lock();
}

let noticeTimer;
function notify(text, kind = "") {
  Object.assign(byId("notice"), { textContent: text, className: kind });
  clearTimeout(noticeTimer);
  if (text && !kind) noticeTimer = setTimeout(notify, NOTICE_MS, "");
}

// ---- Drawing

// Change only what differs, so that half-typed results, the focus and a playing sound all stay.
function morph(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (KEPT_ATTRIBUTES.includes(name) || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  if (!node.dataset.lazy) morphChildren(node, fresh);
}

function morphChildren(parent, fresh) {
  const key = (node) => `${node.nodeName} ${node.id}`;
  const spare = new Set(parent.childNodes);
  const children = [...fresh.childNodes].map((wanted) => {
    for (const node of spare) {
      if (key(node) !== key(wanted)) continue;
      spare.delete(node);
      morph(node, wanted);
      return node;
    }
    return wanted;
  });
  spare.forEach((node) => node.remove());
  children.forEach((node, place) => {
    if (parent.childNodes[place] !== node) parent.insertBefore(node, parent.childNodes[place] ?? null);
  });
}

// Whether it worked. An element remembers the revision of the study that it shows.
async function draw(element, path) {
  if (!sessionStorage.token) return false;
  try {
    const { revision, html } = await post(path, JSON.stringify({ revision: element.revision }));
    element.revision = revision;
    byId("offline").hidden = true;
    if (html === null) return true;
    morphChildren(element, Object.assign(document.createElement("template"), { innerHTML: html }).content);
    document.title = `${byId("title").textContent} · nextbest`;
    return true;
  } catch (error) {
    const text = error instanceof Refused ? error.message : "The server does not answer. Trying again…";
    Object.assign(byId("offline"), { textContent: text, hidden: !sessionStorage.token });
    return false;
  }
}

// One after another, so that a slow reply cannot overwrite a newer one.
let drawing = Promise.resolve();
const refresh = () => (drawing = drawing.then(() => draw(byId("study"), "page/study")));

async function keep(update, interval) {
  for (;;) {
    await pause(interval);
    if (!document.hidden) await update();
  }
}

// Plots and advice are dear, so each is drawn only when in view, and once for each revision.
async function refreshLazy() {
  for (const part of document.querySelectorAll("[data-lazy]")) {
    const { top, bottom } = part.getBoundingClientRect();
    const wanted = byId("study").revision;
    if (top > innerHeight || bottom < 0 || part.drawnFor === wanted || !byId("offline").hidden) continue;
    if (await draw(part, part.dataset.lazy)) part.drawnFor = wanted;
  }
}

// ---- Forms

// Anything else goes as text, for the server to refuse by name: "1,5" must never become 15.
function numbers(text) {
  if (DECIMAL.test(text) && Number.isFinite(Number(text))) return Number(text);
  try {
    return text.startsWith("[") ? JSON.parse(text) : text;
  } catch {
    return text;
  }
}

const READERS = { number: numbers, json: JSON.parse, text: String };

// A field's data-key is its name in the request, inside the object data-group if it has one.
function request(form, button) {
  const { post: path, body = "{}", done = "" } = { ...form.dataset, ...button.dataset };
  const data = JSON.parse(body);
  const groups = {};
  for (const field of form.querySelectorAll("[data-read]")) {
    const { read, group, key, keyFrom, blank } = field.dataset;
    const text = field.value.trim();
    if (!text && !blank) continue;
    const name = keyFrom ? byId(keyFrom).value : JSON.parse(key ?? button.dataset.key);
    const value = text ? READERS[read](text) : JSON.parse(blank);
    if (group) (groups[group] ??= []).push([name, value]);
    else data[name] = value;
  }
  for (const [group, entries] of Object.entries(groups)) {
    if (entries.some(([, value]) => value !== null) || group !== "result") data[group] = Object.fromEntries(entries);
  }
  if (form.querySelector("[data-group=result]") && !data.result) {
    if (!form.dataset.withoutResult) throw new Refused("Enter a result first.");
    return { path: form.dataset.withoutResult, body: JSON.stringify(data), done };
  }
  return { path, body: JSON.stringify(data), done };
}

// A request whose reply was lost keeps its key, so that sending it again cannot record it twice.
const unanswered = new Map();
async function send({ path, body }) {
  const identity = path + body;
  if (!unanswered.has(identity)) unanswered.set(identity, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  try {
    await post(path, body, { "Idempotency-Key": unanswered.get(identity) });
  } catch (error) {
    if (error instanceof Refused) throw error;
    throw new Error("The server did not answer. It is safe to try again.");
  }
  unanswered.delete(identity);
}

async function submit(form, button) {
  if (form.hasAttribute("aria-busy")) return;
  form.setAttribute("aria-busy", "true");
  const settled = pause(SETTLE_MS);
  try {
    const change = request(form, button);
    await send(change);
    if (!("keep" in form.dataset)) form.reset();
    notify(change.done);
  } catch (error) {
    notify(error.message, "error");
  }
  await Promise.all([refresh(), settled]);
  form.removeAttribute("aria-busy");
}

document.addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.target === byId("unlock")) unlock(byId("token").value);
  else submit(event.target, event.submitter);
});

// A double click is one press, however slowly the person's system lets them make it.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
});

document.addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select")) return;
  if (event.key.startsWith("Arrow") && event.target.matches("audio, video, .scroll")) return;
  const pressed = (button) => button.dataset.shortcuts.split(" ").includes(event.key.toLowerCase());
  const button = [...document.querySelectorAll("[data-shortcuts]")].find(pressed);
  if (!button) return;
  event.preventDefault();
  button.click();
});

// Two sounds at once cannot be compared.
function silenceOthers({ target }) {
  document.querySelectorAll("audio, video").forEach((player) => player !== target && player.pause());
}

document.addEventListener("play", silenceOthers, true);
byId("notice").addEventListener("click", () => notify(""));
addEventListener("hashchange", enter);
enter();
keep(refresh, POLL_MS);
keep(refreshLazy, IN_VIEW_MS);
