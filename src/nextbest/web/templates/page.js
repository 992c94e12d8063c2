// The server draws the page. This script keeps it fresh, and sends its forms to the JSON API.

const POLL_MS = 1500;
const IN_VIEW_MS = 200;
// A press this soon after a form has changed was meant for what it showed before.
const SETTLE_MS = 450;
const NOTICE_MS = 3000;
const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
// What the person or this script sets, and a redrawing leaves alone.
const KEPT_ATTRIBUTES = ["open", "style", "aria-busy", "aria-current", "aria-invalid", "data-typed", "data-seen"];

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
  const { error, ...details } = isJson ? await response.json() : { error: `The server says: ${await response.text()}` };
  if (response.status === 401) {
    lock();
    throw new Error("That token is not this server's. It may have been restarted.");
  }
  throw response.status < 500 ? Object.assign(new Refused(error), details) : new Error(error);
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
  const key = (node) => `${node.nodeName} ${node.dataset?.name ?? node.id}`;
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
  // A card that holds typing stays, even if its row has left the sheet.
  spare.forEach((node) => (node.matches?.("article:has([data-typed])") ? node.classList.add("settled") : node.remove()));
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

const cardKeys = () => all("#experiments article").map((card) => card.dataset.name);

// How this page looks at the table and at the model. The server keeps nothing of it.
const view = { table: {}, probe: {} };

// Whether it worked. An element remembers the revision of the study that it shows.
async function draw(element, path, seen = element.revision) {
  if (!sessionStorage.token) return false;
  try {
    const { revision, html } = await post(path, JSON.stringify({ revision: seen, cards: cardKeys(), ...view }));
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

// Draw the whole page, and without those of these `cards` that are settled.
async function redraw(cards) {
  await refresh(null);
  holdStill(() => cards.filter((card) => card.matches(".settled")).forEach((card) => card.remove()));
}

// A function that runs `work` again once it has ended, however often it was called meanwhile.
function coalesced(work) {
  let [last, waiting] = [Promise.resolve(), false];
  return () => {
    if (!waiting) last = last.then(() => ((waiting = false), work()));
    waiting = true;
    return last;
  };
}

const drawTable = coalesced(() => refresh(null));
const showTable = (change) => (Object.assign(view.table, { start: 0 }, change), drawTable());
const drawProbe = coalesced(() => draw(byId("probe"), "page/probe"));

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

// What needs the model is dear, so each part is drawn only when in view, and again only when the results change.
async function refreshLazy() {
  for (const part of all("[data-lazy]")) {
    const wanted = byId("title").dataset.settled;
    if (!shareInView(part) || part.drawnFor === wanted || !byId("offline").hidden) continue;
    if (await (part.id === "probe" ? drawProbe() : draw(part, part.dataset.lazy))) part.drawnFor = wanted;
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

const markBad = (field) => field.setAttribute("aria-invalid", "true");

// Every field that cannot be read is marked, before any is complained of.
function readEach(things, read) {
  const faults = things.flatMap((each) => {
    try {
      read(each);
      return [];
    } catch (error) {
      if (!(error instanceof Refused)) throw error;
      if (each.matches("article")) return [`${each.ariaLabel}: ${error.message}`];
      markBad(each);
      return [error.message];
    }
  });
  if (faults.length) throw new Refused(faults.join("\n"));
}

// A field's data-key is its name in the request, inside the object data-group if it has one.
function request(form, button) {
  const { post: path, body = "{}", done = "", withoutResult, alone } = { ...form.dataset, ...button.dataset };
  const [data, card] = [JSON.parse(body), form.closest("article")];
  const groups = { result: new Map() };
  const fields = alone === undefined ? all("[data-read]", form) : [];
  readEach(fields, (field) => {
    const { read, group, key, keyFrom } = field.dataset;
    const text = field.value.trim();
    const name = keyFrom ? byId(keyFrom).value.trim() : JSON.parse(key ?? button.dataset.key);
    if (keyFrom && (!text !== !name || groups.result.has(name))) throw new Refused("Another outcome needs a name of its own, and a value.");
    if (!text) return;
    // As in a sheet, a word may stand for the result.
    if (card && read === "reading" && /^(failed|cancelled)$/i.test(text)) data[text.toLowerCase()] = text;
    else if (group) (groups[group] ??= new Map()).set(name, READERS[read](text));
    else data[name] = READERS[read](text);
  });
  const seen = JSON.parse(form.closest("[data-seen]")?.dataset.seen ?? "null");
  if (seen) Object.assign(data, { id: seen.id, replaces: seen });
  if (card) Object.assign(data, { id: Number(card.dataset.trial), correct: true });
  const hasEnded = data.failed || data.cancelled;
  if (hasEnded && groups.result.size) throw new Refused("Give either results or a word for none. Leave a missing result blank.");
  const outcomes = hasEnded || path === "api/edit" ? [] : fields.filter((field) => field.dataset.group === "result");
  const lacksResult = outcomes.length && !groups.result.size;
  if (lacksResult && !withoutResult) throw new Refused("Enter a result first.");
  // A blank outcome keeps the value that it has, or else is missing.
  for (const name of lacksResult ? [] : outcomes.map((field) => JSON.parse(field.dataset.key ?? "null"))) {
    if (name !== null && !groups.result.has(name) && !Object.hasOwn(seen?.outcomes ?? {}, name)) groups.result.set(name, null);
  }
  for (const [group, values] of Object.entries(groups)) if (values.size) data[group] = Object.fromEntries(values);
  const block = form.closest("#experiments") && byId("block")?.value.trim();
  if (block && data.result) data.block = block;
  return { path: lacksResult ? withoutResult : path, data, done };
}

const resultFields = (within) => all("[data-group=result][data-key]", within);
const filledCards = () => all("article").filter((card) => all("[data-group=result]", card).some((field) => field.value.trim()));

function requestForAll(form, cards) {
  const messages = [];
  readEach(cards, (card) => messages.push(request(card.querySelector("form"), form).data));
  if (!messages.length) throw new Refused("Enter or paste some results first.");
  return { path: form.dataset.post, data: { messages }, done: form.dataset.done };
}

// ---- Pasting from a spreadsheet, and the way there

// Whether a cell shows this setting, to as many digits as it has.
function shows(cell, value) {
  if (typeof value !== "number") return typeof value !== "string" || cell.endsWith(value.trim());
  const [, decimals = "", power = 0] = cell.match(/(?:[.,](\d*))?(?:e([+-]?\d+))?$/i);
  return Math.abs(Number(cell.replace(",", ".")) - value) <= 10 ** (power - decimals.length) * 0.51;
}

// Each cell with its field. Rows go to the cards from this one on, unless a header has their numbers.
function placesOf(rows, start) {
  const [card, cards] = [start.closest("article"), all("article")];
  const names = resultFields(card).map((field) => JSON.parse(field.dataset.key));
  const header = rows[0].some((cell) => names.includes(cell)) ? rows.shift() : names.slice(resultFields(card).indexOf(start));
  const noun = byId("together").dataset.noun;
  const [numbers, following] = [header.indexOf(noun), cards.slice(cards.indexOf(card))];
  if (numbers < 0 && rows.length > following.length) throw new Refused(`That is ${rows.length} rows, but there are ${following.length} cards from here on.`);
  return rows.flatMap((row, place) => {
    if (row.slice(header.length).some(Boolean)) throw new Refused(`That is more columns than these: ${header.join(", ")}.`);
    const results = row.map((cell, at) => [names.indexOf(header[at]), cell]).filter(([at, cell]) => at >= 0 && cell);
    if (!results.length) return [];
    const target = numbers < 0 ? following[place] : cards.find((each) => each.dataset.number === row[numbers]);
    if (!target) throw new Refused(`${noun} ${row[numbers]} has no card. If it has its result already, leave that row out.`);
    const { params } = JSON.parse(target.dataset.seen);
    const other = row.findIndex((cell, at) => Object.hasOwn(params, header[at]) && !shows(cell, params[header[at]]));
    if (other >= 0) throw new Refused(`${target.ariaLabel} has ${header[other]} = ${params[header[other]]}, not ${row[other]}. If it ran so, edit it first.`);
    return results.map(([at, cell]) => [resultFields(target)[at], cell]);
  });
}

function paste(text, start) {
  const rows = text.replace(/[\r\n]+$/, "").split(/\r\n|\r|\n/).map((line) => line.split("\t").map((cell) => cell.trim()));
  try {
    for (const [field, cell] of placesOf(rows, start)) {
      field.value = cell;
      field.dispatchEvent(new Event("input", { bubbles: true }));
    }
    closeNotice();
    toast("Pasted. Check the cards, and press Save all.");
    byId("together").querySelector("button").focus();
  } catch (error) {
    complain(`${error.message} Nothing was pasted.`, start.form);
  }
}

async function download(kind) {
  try {
    const { name, address } = await post(`page/batch/${kind}`, JSON.stringify({ cards: cardKeys() }));
    Object.assign(document.createElement("a"), { download: name, href: address }).click();
  } catch (error) {
    complain(error.message, byId("together"));
  }
}

// ---- Asking the model

// Only the field in use keeps its value. The server moves the others, as a mixture needs.
function ask(probe, field) {
  for (const each of all("#probe [data-typed], #trade-offs [aria-current]")) {
    if (each !== field) ["data-typed", "aria-current"].forEach((name) => each.removeAttribute(name));
  }
  view.probe = probe;
  drawProbe();
}

function move(field) {
  const params = new Map();
  try {
    const filled = all("#probe [data-group]").filter((each) => each.value.trim());
    readEach(filled, (each) => params.set(JSON.parse(each.dataset.key), READERS[each.dataset.read](each.value.trim())));
  } catch {
    return; // The field is marked, and may be half typed.
  }
  const position = field.type === "range" ? Number(field.value) : null;
  ask({ params: Object.fromEntries(params), moved: JSON.parse(field.dataset.key), position }, field);
}

function pick(point) {
  ask({ trial: point.dataset.pick });
  point.setAttribute("aria-current", "true");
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

function edit(number) {
  const field = byId("correct").querySelector("[data-trial-number]");
  byId("correct").open = true;
  field.value = number;
  field.dispatchEvent(new Event("input", { bubbles: true }));
  field.form.querySelector("[data-read]").focus();
}

async function lookedUp(form) {
  if (form.dataset.seen === "null") lookUp(form);
  await form.lookingUp;
  if (form.dataset.seen === "null") throw new Refused(form.querySelector("output").textContent);
}

// ---- Sending forms

// A request whose reply was lost goes again with its key, and with the study as it stood the first time.
// One that the server found doubtful is meant, if it is sent again.
async function send(form, { path, data }) {
  const body = JSON.stringify(data, exactly);
  const again = form.unanswered?.request === path + body;
  if (!again) {
    const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
    form.unanswered = { request: path + body, key, mark: byId("title").dataset.mark };
  }
  const { key, mark } = form.unanswered;
  try {
    const reply = await post(path, body, { "Idempotency-Key": key, Wary: form.doubted !== body, ...(again && { "Retry-Since": mark }) });
    form.unanswered = form.doubted = null;
    return reply;
  } catch (error) {
    if (error.doubtful) form.doubted = body;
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

// The server's objection to one card of several. Its words quote the name of the outcome at fault, if one is.
function object(card, { error, trial }) {
  const filled = resultFields(card).filter((field) => field.value);
  const named = filled.filter((field) => error.includes(`'${JSON.parse(field.dataset.key)}'`));
  (named.length ? named : filled).forEach(markBad);
  if (trial) see(card, trial);
  return `${card.ariaLabel}: ${error}`;
}

async function submit(form, button) {
  const isAll = form.id === "together";
  const cards = isAll ? filledCards() : [form.closest("article")].filter(Boolean);
  const typed = () => (cards.length ? cards : [form]).flatMap((each) => all("[data-typed]", each));
  let saved = [];
  if (notice.about === form) closeNotice();
  try {
    if (form.dataset.seen) await lookedUp(form);
    typed().forEach((field) => field.removeAttribute("aria-invalid"));
    const change = isAll ? requestForAll(form, cards) : request(form, button);
    const sent = "keep" in form.dataset ? [] : typed().map((field) => [field, field.dataset.typed]);
    moveOn(form);
    const replies = [await send(form, change)].flat();
    cards.forEach((card, place) => see(card, replies[place]));
    if (!cards.length) see(form, null);
    for (const [field, typing] of sent) {
      if (field.dataset.typed !== typing) continue; // it has been typed in since
      delete field.dataset.typed;
      field.value = field.defaultValue ?? "";
    }
    saved = cards;
    toast(change.done);
  } catch (error) {
    if (error.trial) see(form, error.trial);
    const faults = (error.faults ?? []).map((fault) => object(cards[fault.index], fault));
    complain([error.message, ...faults].join("\n"), byId("unlock").hidden ? form : byId("unlock"));
  }
  await Promise.all([redraw(saved), pause(SETTLE_MS)]);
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
  target.removeAttribute("aria-invalid");
  if (target.matches("[data-trial-number]")) lookUp(target.form);
  else if (target.closest("#probe")) move(target);
  else if (target.id === "filter") showTable({ filter: target.value });
});

document.addEventListener("paste", (event) => {
  const text = event.clipboardData.getData("text/plain");
  if (!event.target.matches?.("article [data-group=result][data-key]") || !/[\t\r\n]/.test(text.trimEnd())) return;
  event.preventDefault();
  paste(text, event.target);
});

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (event.target.dataset.pick) pick(event.target);
  else if (button?.dataset.view) showTable(JSON.parse(button.dataset.view));
  // A double click is one press, however slowly the person's system lets them make it.
  else if (button && event.detail > 1) event.preventDefault();
  else if (notice.contains(button)) closeNotice();
  else if (button?.matches(".dismiss")) redraw([button.closest("article")]);
  else if (button?.dataset.edit) edit(button.dataset.edit);
  else if (button?.dataset.download) download(button.dataset.download);
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.repeat && key === "Enter") event.preventDefault();
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || target.matches("input, select")) return;
  if (target.dataset.pick && (key === "Enter" || key === " ")) return event.preventDefault(), pick(target);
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
