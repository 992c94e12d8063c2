// The server draws the page. This script keeps it fresh, and sends its forms to the JSON API.

const POLL_MS = 1500;
const IN_VIEW_MS = 200;
// A press this soon after a form has changed was meant for what it showed before.
const SETTLE_MS = 450;
const NOTICE_MS = 3000;
const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
// What the person or this script sets, and a redrawing leaves alone.
const KEPT_ATTRIBUTES = ["open", "style", "aria-busy", "data-typed", "data-seen"];

const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const follows = (node, other) => other.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING;
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const [page, notice] = [byId("study"), byId("notice")];

// ---- Talking to the server

// Nothing was changed. Any other error leaves that unknown.
class Refused extends Error {}

async function post(path, body, headers = {}) {
  const response = await fetch(path, {
    method: "POST",
    body,
    headers: { Authorization: `Bearer ${sessionStorage.token}`, "Content-Type": "application/json", Wording: "page", ...headers },
  }).catch(() => Promise.reject(new Error("The server did not answer.")));
  if (response.ok) return response.json();
  const isJson = response.headers.get("Content-Type") === "application/json";
  const { error, trial } = isJson ? await response.json() : { error: `The server says: ${await response.text()}` };
  if (response.status === 401) {
    lock();
    throw new Error("That token is not this server's. It may have been restarted.");
  }
  throw response.status < 500 ? Object.assign(new Refused(error), { trial }) : new Error(error);
}

function lock() {
  if (sessionStorage.token) complain("That token is not this server's. It may have been restarted.", byId("unlock"));
  delete sessionStorage.token;
  byId("unlock").hidden = false;
}

function unlock(token) {
  sessionStorage.token = token;
  byId("unlock").hidden = true;
  closeNotice();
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

// ---- Messages

// An error stands in the flow of the page, below its form, until it is closed or the form is sent again.
function complain(text, form) {
  holdStill(() => {
    notice.firstElementChild.textContent = text;
    Object.assign(notice, { hidden: false, about: form });
    (form.closest(".bar") ?? form).after(notice);
  });
  const isTypingElsewhere = document.activeElement.matches("input") && document.activeElement.form !== form;
  if (!isTypingElsewhere) notice.scrollIntoView({ block: "nearest" });
}

function closeNotice() {
  holdStill(() => page.after(Object.assign(notice, { hidden: true, about: null })));
}

let toastTimer;
function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  if (text) toastTimer = setTimeout(toast, NOTICE_MS, "");
}

// ---- Drawing

// Change only what differs, so that half-typed results, the focus and a playing sound all stay.
function morph(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return;
  }
  // Until a press has had its reply, the next press is for the same question.
  if (node.id === "question" && byId("answer")?.unanswered) return;
  if (node.id === "answer" && node.dataset.post !== fresh.dataset.post) occupy(node, pause(SETTLE_MS));
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (KEPT_ATTRIBUTES.includes(name) || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  const { value } = fresh;
  if (!node.matches("[data-lazy], output")) morphChildren(node, fresh);
  if (node.matches("[data-read]:not([data-typed])") && node.value !== value) node.value = value;
}

function morphChildren(parent, fresh) {
  const key = (node) => `${node.nodeName} ${node.id} ${node.dataset?.name}`;
  const spare = new Set(parent.childNodes);
  spare.delete(notice);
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
  // Moving an element takes its focus away, so the others move around the one that has it.
  let next = parent.firstChild;
  for (const node of children) {
    if (next === notice) next = next.nextSibling;
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

// The form and the card under the pointer, and the field that is being typed in.
const inUse = () => [...all("main :is(article, form):hover").reverse(), ...all("main :is(input, select):focus")];

// Make a change, and scroll by as much as it moves what is in use.
function holdStill(change) {
  const tops = inUse().filter(shareInView).map((element) => [element, element.getBoundingClientRect().top]);
  change();
  const [element, top] = tops.find(([each]) => each.isConnected) ?? [];
  if (!element?.offsetParent) return;
  const shift = element.getBoundingClientRect().top - top;
  if (shift > 0) page.style.minHeight = `${scrollY + shift + innerHeight}px`;
  if (shift) scrollBy(0, shift);
}

// A card that someone else has settled stays, at its size, until neither it nor a card below it is in use.
function keepCards() {
  const used = inUse().filter((element) => element.closest("article"));
  for (const card of all("#experiments article")) {
    const held = used.some((each) => each === card || follows(each, card));
    card.style.minHeight = held ? `${card.getBoundingClientRect().height}px` : "";
    if (!held && card.matches(".settled") && !card.querySelector("[data-typed], [aria-busy], #notice")) card.remove();
  }
}

// Whether it worked. An element remembers the revision of the study that it shows.
async function draw(element, path, seen = element.revision) {
  if (!sessionStorage.token) return false;
  const cards = all("#experiments article", element).map((card) => Number(card.dataset.trial));
  try {
    const { revision, html } = await post(path, JSON.stringify({ revision: seen, cards }));
    element.revision = revision;
    holdStill(() => {
      byId("offline").hidden = true;
      if (element === page) keepCards();
      if (html === null) return;
      morphChildren(element, Object.assign(document.createElement("template"), { innerHTML: html }).content);
      if (element === page) keepCards();
    });
    document.title = `${byId("title").textContent} · nextbest`;
    return true;
  } catch (error) {
    holdStill(() => Object.assign(byId("offline"), { textContent: `${error.message} Trying again…`, hidden: !sessionStorage.token }));
    return false;
  }
}

// A context can change unasked: someone else sets one, or the server restarts without it.
async function drawPage(seen) {
  const context = () => document.querySelector("#context form:not([aria-busy])")?.dataset.holds;
  const before = context();
  await draw(page, "page/study", seen);
  if (before && context() && before !== context()) {
    complain(`The context has changed from ${before} to ${context()}.`, byId("ask") ?? byId("answer") ?? byId("context"));
  }
}

// One after another, so that a slow reply cannot overwrite a newer one.
let drawing = Promise.resolve();
const refresh = (seen) => (drawing = drawing.then(() => drawPage(seen)));

// Draw the whole page, and without this `card` if it is settled.
async function redraw(card) {
  await refresh(null);
  if (card?.matches(".settled")) holdStill(() => card.remove());
}

async function keep(update, interval) {
  for (;;) {
    await pause(interval);
    if (!document.hidden) await update();
  }
}

// How much of an element is in the window, from 0 to 1 for as much as fits.
function shareInView(element) {
  const { top, bottom, height } = element.getBoundingClientRect();
  return height && Math.max(0, Math.min(bottom, innerHeight) - Math.max(top, 0)) / Math.min(height, innerHeight);
}

// Plots and advice are dear, so each is drawn only when in view, and once for each revision.
async function refreshLazy() {
  for (const part of all("[data-lazy]")) {
    const wanted = page.revision;
    if (!shareInView(part) || part.drawnFor === wanted || !byId("offline").hidden) continue;
    if (await draw(part, part.dataset.lazy)) part.drawnFor = wanted;
  }
}

// ---- Reading forms

function number(text) {
  const plain = text.replaceAll("−", "-");
  if (DECIMAL.test(plain) && Number.isFinite(Number(plain))) return Number(plain);
  throw new Refused(`“${text}” is not a number. Write it like 1250.5 or 2e-3, with no commas or units.`);
}

// A number, or a list of them in brackets with NaN for a gap.
function numbers(text) {
  if (!text.startsWith("[")) return number(text);
  if (/\d,\d/.test(text) && /[,;]\s/.test(text.replaceAll(/\],/g, "]"))) {
    throw new Refused(`The commas in “${text}” can be read in two ways. Write it like [1.5, 2, 3].`);
  }
  const json = text.replaceAll(/[^[\],\s]+/g, (word) => (/^(nan|null)$/i.test(word) ? null : number(word)));
  try {
    return JSON.parse(json);
  } catch {
    throw new Refused(`“${text}” is not a list of numbers. Write it like [1.5, 2, 3].`);
  }
}

// The server reads a limit such as <0.05, and words such as pass. Only their numbers are read here.
function reading(text) {
  const [, sign, rest] = text.match(/^([<>≤≥]=?)?\s*(.*)/s);
  return sign ? sign + number(rest) : numbers(text);
}

const verdict = (text) => (/^\p{L}+$/u.test(text) ? text : number(text));

const READERS = { number, reading, verdict, json: JSON.parse, text: String };

// JavaScript would spell a large float as an integer, and not quite the same one.
const exactly = (_, value) => (typeof value === "number" && Math.abs(value) > 2 ** 53 ? JSON.rawJSON(value.toExponential()) : value);

// A field's data-key is its name in the request, inside the object data-group if it has one.
function request(form, button) {
  const { post: path, body = "{}", done = "", withoutResult } = { ...form.dataset, ...button.dataset };
  const data = JSON.parse(body);
  const groups = { result: new Map() };
  for (const field of all("[data-read]", form)) {
    const { read, group, key, keyFrom } = field.dataset;
    const text = field.value.trim();
    const name = keyFrom ? byId(keyFrom).value.trim() : JSON.parse(key ?? button.dataset.key);
    if (keyFrom && (!text !== !name || groups.result.has(name))) throw new Refused("Another outcome needs a name of its own, and a value.");
    if (!text) continue;
    if (group) (groups[group] ??= new Map()).set(name, READERS[read](text));
    else data[name] = READERS[read](text);
  }
  const seen = JSON.parse(form.closest("[data-seen]")?.dataset.seen ?? "null");
  if (seen) Object.assign(data, { id: seen.id, correct: true, replaces: seen });
  const outcomes = all("[data-group=result]", form);
  const lacksResult = outcomes.length && !groups.result.size;
  if (lacksResult && !withoutResult) throw new Refused("Enter a result first.");
  // A blank outcome keeps the value that it has, or else is missing.
  for (const name of lacksResult ? [] : outcomes.map((field) => JSON.parse(field.dataset.key ?? "null"))) {
    if (name !== null && !groups.result.has(name) && !Object.hasOwn(seen?.outcomes ?? {}, name)) groups.result.set(name, null);
  }
  for (const [group, values] of Object.entries(groups)) if (values.size) data[group] = Object.fromEntries(values);
  return { path: lacksResult ? withoutResult : path, body: JSON.stringify(data, exactly), done };
}

// ---- The trial that a form replaces

// A card or the correction form replaces a trial only as the person has seen it: the server refuses otherwise.
function see(form, trial, words = "") {
  form.closest("[data-seen]")?.setAttribute("data-seen", JSON.stringify(trial));
  form.querySelector("output")?.replaceChildren(words);
}

function lookUp(form) {
  const text = form.querySelector("[data-trial-number]").value.trim();
  form.lookingUp = Promise.resolve(form.lookingUp)
    .then(() => post("page/trial", JSON.stringify({ text })))
    .then(({ trial, holds }) => see(form, trial, holds), (error) => see(form, null, text && error.message));
}

async function lookedUp(form) {
  if (form.dataset.seen === "null") lookUp(form);
  await form.lookingUp;
  if (form.dataset.seen === "null") throw new Refused(form.querySelector("output").textContent);
}

// ---- Sending forms

// A request whose reply was lost goes again with its key, and with the study as it stood the first time.
async function send(form, { path, body }) {
  const again = form.unanswered?.request === path + body;
  if (!again) {
    const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
    form.unanswered = { request: path + body, key, mark: byId("title").dataset.mark };
  }
  const { key, mark } = form.unanswered;
  try {
    const reply = await post(path, body, { "Idempotency-Key": key, ...(again && { "Retry-Since": mark }) });
    form.unanswered = null;
    return reply;
  } catch (error) {
    if (error instanceof Refused) form.unanswered = null;
    else error.message += " It is safe to try again: the same press counts once.";
    throw error;
  }
}

// A form ignores presses until all the work that occupies it has ended.
async function occupy(form, work) {
  form.jobs = (form.jobs ?? 0) + 1;
  form.setAttribute("aria-busy", "true");
  await work;
  if (!--form.jobs) form.removeAttribute("aria-busy");
}

// What is typed next belongs to the next result, even before the server has replied.
function moveOn(form) {
  if (!form.closest("article")) return form.querySelector("input:focus")?.select();
  const blanks = all("article:not(.settled) [data-group=result]:not([data-recorded])").filter((field) => !field.value);
  const next = blanks.find((field) => follows(field, form.closest("article")) && !form.contains(field));
  if (next) next.focus();
  else byId("experiments").focus({ preventScroll: true });
}

async function submit(form, button) {
  const card = form.closest("article");
  let saved = false;
  if (notice.about === form) closeNotice();
  try {
    if (form.dataset.seen) await lookedUp(form);
    const change = request(form, button);
    const sent = "keep" in form.dataset ? [] : all("[data-typed]", card ?? form).map((field) => [field, field.dataset.typed]);
    moveOn(form);
    const reply = await send(form, change);
    see(form, card ? reply : null);
    for (const [field, typing] of sent) {
      if (field.dataset.typed !== typing) continue; // it has been typed in since
      delete field.dataset.typed;
      field.value = field.defaultValue ?? "";
    }
    saved = true;
    toast(change.done);
  } catch (error) {
    if (error.trial) see(form, error.trial);
    complain(error.message, byId("unlock").hidden ? form : byId("unlock"));
  }
  await Promise.all([redraw(saved ? card : null), pause(SETTLE_MS)]);
}

// ---- Events

document.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  if (form === byId("unlock")) unlock(byId("token").value);
  else if (!form.jobs) occupy(form, submit(form, event.submitter));
});

document.addEventListener("input", ({ target, timeStamp }) => {
  target.dataset.typed = timeStamp;
  if (target.matches("[data-trial-number]")) lookUp(target.form);
});

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  // A double click is one press, however slowly the person's system lets them make it.
  if (button && event.detail > 1) event.preventDefault();
  else if (notice.contains(button)) closeNotice();
  else if (button?.matches(".dismiss")) redraw(button.closest("article"));
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.repeat && key === "Enter") event.preventDefault();
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || target.matches("input, select")) return;
  if (key.startsWith("Arrow") && target.matches("audio, video, .scroll")) return;
  if (/^\d$/.test(key) && target.closest("#experiments")) return; // the start of a result
  const button = all("[data-shortcuts]").find((each) => each.dataset.shortcuts.split(" ").includes(key.toLowerCase()));
  if (!button || shareInView(button.form) < 0.5) return;
  event.preventDefault();
  button.click();
});

// Two sounds at once cannot be compared.
document.addEventListener("play", ({ target }) => all("audio, video").forEach((each) => each !== target && each.pause()), true);

// A player's controls keep the keys to themselves, so the question takes the focus that a click gave them.
for (const type of ["play", "pause", "seeked", "volumechange"]) {
  document.addEventListener(type, ({ target }) => target.matches(":hover") && byId("question")?.focus({ preventScroll: true }), true);
}

addEventListener("hashchange", enter);
enter();
keep(refresh, POLL_MS);
keep(refreshLazy, IN_VIEW_MS);
