// The server draws the page. This script keeps it fresh, and sends its forms to the JSON API.
// It is served together with Idiomorph, which patches the page in place.

const POLL_MS = 1500;
const IN_VIEW_MS = 200;
// A press this soon after a form has changed was meant for what it showed before.
const SETTLE_MS = 450;
const NOTICE_MS = 3000;
const SECONDS_IN = { day: 86400, hour: 3600, minute: 60 };
const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
// What the person or this script sets, and a redrawing leaves alone.
const KEPT_ATTRIBUTES = ["open", "style", "aria-busy", "aria-current", "aria-invalid", "data-typed", "data-seen"];

const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const seenIn = (element) => JSON.parse(element.closest("[data-seen]")?.dataset.seen ?? "null");
const keyOf = (trial) => trial && (trial.key ?? String(trial.id));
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
  history.replaceState(history.state, "", location.pathname);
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

// Only what differs is changed, so that half-typed results, the focus and a playing sound all stay.
const MORPHING = {
  morphStyle: "innerHTML",
  callbacks: {
    beforeNodeMorphed(node, fresh) {
      // Until a press has had its reply, the next press is for the same question.
      if (node.id === "question" && byId("answer")?.unanswered) return false;
      if (node.id === "answer" && node.dataset.post !== fresh.dataset.post) occupy(node, pause(SETTLE_MS));
      return !node.matches?.("[data-lazy], output");
    },
    beforeAttributeUpdated(name, node) {
      const isEntered = ["value", "selected"].includes(name) && node.closest("[data-typed]");
      return !isEntered && !KEPT_ATTRIBUTES.includes(name);
    },
    beforeNodeRemoved(node) {
      if (!node.matches?.("article:has([data-typed])")) return node !== notice;
      // A card that holds typing stays, even if its row has left the sheet.
      node.classList.add("settled");
      node.ariaLabel = node.querySelector("h3").textContent = "No longer in the sheet";
      delete node.dataset.number;
      return false;
    },
  },
};

// What the server does not know: this page's block, and the time on this person's clock.
function fillIn() {
  const block = history.state?.block ?? "";
  if (block && byId("block") && !byId("block").dataset.typed) type(byId("block"), block);
  write(byId("block-name"), byId("block")?.value.trim() || "none");
  for (const time of all("time")) {
    const [date, seconds] = [new Date(time.dataset.seconds * 1000), Math.max(0, Date.now() / 1000 - time.dataset.seconds)];
    const [unit, size] = Object.entries(SECONDS_IN).find(([, size]) => seconds >= 2 * size) ?? ["second", 1];
    Object.assign(time, { dateTime: date.toISOString(), title: date.toLocaleString() });
    write(time, new Intl.RelativeTimeFormat("en").format(-Math.floor(seconds / size), unit));
  }
}

// The entry in the browser's history outlasts a reload, and no other tab or study shares it.
function keepBlock(block) {
  history.replaceState({ block }, "");
  fillIn();
}

function write(element, text) {
  if (element && element.textContent !== text) element.textContent = text;
}

// As if the person had typed it.
function type(field, text) {
  field.value = text;
  field.dispatchEvent(new Event("input", { bubbles: true }));
}

function clear(field) {
  ["data-typed", "aria-invalid"].forEach((name) => field.removeAttribute(name));
  field.value = field.defaultValue ?? "";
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

const cardKeys = () => all("#experiments article").map((card) => card.dataset.key);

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
      if (html !== null) Idiomorph.morph(element, html, MORPHING);
      if (element === page) keepCards();
      fillIn();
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
  const [before, revision] = [context(), page.revision];
  await draw(page, "page/study", seen);
  if (page.revision !== revision) await followEdited();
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

// What needs the model is slow, so each part is drawn only when in view, and again only when the results change.
async function refreshLazy() {
  for (const part of all("[data-lazy]")) {
    const wanted = "once" in part.dataset || byId("title").dataset.settled;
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

// JavaScript would format a large float as an integer, and not quite the same one.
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
    if (read === "reading" && /^(failed|cancelled)$/i.test(text)) data[text.toLowerCase()] = text;
    else if (group) (groups[group] ??= new Map()).set(name, READERS[read](text));
    else data[name] = READERS[read](text);
  });
  const seen = seenIn(form);
  if (seen) Object.assign(data, { id: seen.id, replaces: seen });
  if (card) data.correct = true;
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
  if (block && data.result) data.default_block = block;
  return { path: lacksResult ? withoutResult : path, data, done };
}

const nameOf = (field) => JSON.parse(field.dataset.key);
const resultFields = (within) => all("[data-group=result][data-key]", within);
const filledCards = () => all("article").filter((card) => all("[data-group=result]", card).some((field) => field.value.trim()));

function requestForAll(form, cards) {
  const messages = [];
  readEach(cards, (card) => messages.push(request(card.querySelector("form"), form).data));
  if (!messages.length) throw new Refused("Enter or paste some results first.");
  return { path: form.dataset.post, data: { messages }, done: form.dataset.done };
}

// ---- Pasting from a spreadsheet, and the way there

// Whether a cell shows this setting. A number need agree only to as many digits as the cell has.
function shows(cell, value) {
  if (typeof value === "boolean") return cell.toLowerCase() === String(value);
  // In a CSV file, text that looks like a formula has an apostrophe before it.
  if (typeof value === "string") return cell === value || cell === `'${value}`;
  const [, decimals = "", power = 0] = cell.match(/(?:[.,](\d*))?(?:e([+-]?\d+))?$/i);
  return cell !== "" && Math.abs(Number(cell.replace(",", ".")) - value) <= 10 ** (power - decimals.length) * 0.51;
}

// The name that a heading stands for. As in a sheet, case, spaces and underscores count only to tell two apart.
function named(heading, names) {
  const folded = (text) => text.normalize("NFKC").toLowerCase().replace(/^'|[\s_]/g, "");
  const alike = names.filter((name) => folded(name) === folded(heading));
  return alike.length === 1 ? alike[0] : alike.find((name) => name === heading);
}

// The names of the pasted columns. If the first row is a header, it is taken off.
function headerOf(rows, start) {
  const { noun, words } = byId("together").dataset;
  const fields = resultFields(start.closest("article"));
  const outcomes = fields.map(nameOf);
  const names = [...new Set([noun, ...outcomes, ...all("#own [data-group=params]").map(nameOf)])];
  const header = rows[0].map((cell) => named(cell, names));
  if (header.some((name) => outcomes.includes(name))) {
    const twice = header.find((name, at) => name && header.indexOf(name) < at);
    if (twice) throw new Refused(`Two columns are headed “${twice}”.`);
    const headings = rows.shift();
    return { header, unknown: headings.filter((heading, at) => heading && !header[at]) };
  }
  // A heading that was taken for a result would move every result down by one card.
  const stray = rows[0].find((cell) => /^[^<>≤≥[\d.,+−-]/.test(cell) && !JSON.parse(words).includes(cell.toLowerCase()));
  if (stray) throw new Refused(`“${stray}” is not a result, and the first line names none of these: ${outcomes.join(", ")}.`);
  return { header: outcomes.slice(fields.indexOf(start)), unknown: [] };
}

// Each cell with its field. Rows go to the cards from this one on, unless a header has their numbers.
function placesOf(rows, header, start) {
  const [card, cards, { noun }] = [start.closest("article"), all("article"), byId("together").dataset];
  const [numbers, following, filled] = [header.indexOf(noun), cards.slice(cards.indexOf(card)), new Set()];
  if (numbers < 0 && rows.length > following.length) throw new Refused(`That is ${rows.length} rows, but there are ${following.length} cards from here on.`);
  const outcomes = resultFields(card).map(nameOf);
  return rows.flatMap((row, place) => {
    if (row.slice(header.length).some(Boolean)) throw new Refused(`That is more columns than these: ${header.join(", ")}.`);
    const results = row.map((cell, at) => [header[at], cell]).filter(([name, cell]) => cell && outcomes.includes(name));
    if (!results.length) return [];
    const target = numbers < 0 ? following[place] : cards.find((each) => each.dataset.number === row[numbers]);
    if (!target) throw new Refused(`${noun} ${row[numbers]} has no card. If it has its result already, leave that row out.`);
    if (filled.has(target)) throw new Refused(`${target.ariaLabel} is there twice.`);
    filled.add(target);
    const setting = JSON.parse(target.dataset.setting);
    const other = row.findIndex((cell, at) => Object.hasOwn(setting, header[at]) && !shows(cell, setting[header[at]]));
    if (other >= 0) throw new Refused(`${target.ariaLabel} has ${header[other]} = ${setting[header[other]]}, not ${row[other] || "a blank"}. If it ran so, edit it first.`);
    return results.map(([name, cell]) => [resultFields(target).find((field) => nameOf(field) === name), cell]);
  });
}

function paste(text, start) {
  const rows = text.replace(/[\r\n]+$/, "").split(/\r\n|\r|\n/).map((line) => line.split("\t").map((cell) => cell.trim()));
  try {
    const { header, unknown } = headerOf(rows, start);
    for (const [field, cell] of placesOf(rows, header, start)) type(field, cell);
    closeNotice();
    toast("Pasted. Check the cards, and press Save all.");
    byId("together").querySelector("button").focus();
    if (unknown.length) complain(`These columns are neither settings nor outcomes, and were left out: ${unknown.join(", ")}.`, byId("together"));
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

// The fields that are not `kept` will show what the server makes of them.
function ask(probe, kept = []) {
  for (const each of all("#probe [data-typed], #trade-offs [aria-current]")) {
    if (!kept.includes(each)) ["data-typed", "aria-current"].forEach((name) => each.removeAttribute(name));
  }
  view.probe = probe;
  drawProbe();
}

// Text that is no number goes to the server as it is, which then says so in place of a forecast.
function entered(field) {
  try {
    return READERS[field.dataset.read](field.value.trim());
  } catch {
    return field.value;
  }
}

// Typing changes only its own field. After a slider or a menu, the server moves the others as a mixture needs.
function move(field) {
  const fields = all("#probe [data-group][data-typed]:enabled");
  const typed = Object.fromEntries(fields.map((each) => [nameOf(each), entered(each)]));
  const params = JSON.parse(byId("sliders").dataset.params);
  if (field.type === "text") return ask({ params, typed }, fields);
  // The slider may move on before the server has replied, and what was typed must still count then.
  byId("sliders").dataset.params = JSON.stringify({ ...params, ...typed });
  ask({ params, typed, moved: nameOf(field), position: field.type === "range" ? Number(field.value) : null }, [field]);
}

function pick(point) {
  ask({ trial: point.dataset.pick });
  point.setAttribute("aria-current", "true");
}

// ---- The trial that a form belongs to

// A card or the correction form replaces a trial only as the person has seen it: the server refuses otherwise.
function see(form, trial) {
  form.closest("[data-seen]")?.setAttribute("data-seen", JSON.stringify(trial));
  if (!trial) form.querySelector("output")?.replaceChildren();
}

const findTrial = (which) => post("page/trial", JSON.stringify(which)).catch((error) => ({ trial: null, holds: error.message }));

// Give the correction form to a trial. Only the reply to the latest look-up counts.
function lookUp(which) {
  const { form } = byId("edited");
  see(form, null);
  const lookingUp = findTrial(which).then(({ trial, holds }) => {
    if (form.lookingUp !== lookingUp) return;
    see(form, trial);
    write(form.querySelector("output"), which.text === "" ? "" : holds);
  });
  form.lookingUp = lookingUp;
}

// What was typed for one trial must not be saved to another.
function edit(which) {
  const { form } = byId("edited");
  all("[data-read]", form).forEach(clear);
  if (notice.about === form) closeNotice();
  lookUp(which);
}

function editRow(button) {
  byId("correct").open = true;
  type(byId("edited"), button.dataset.number);
  // The sheet may have been sorted since the table was drawn, so the key counts and not the number.
  edit({ key: button.dataset.edit });
  byId("edited").form.querySelector("[data-read]").focus();
}

// The correction form keeps its trial when rows are sorted or the trial is replaced, and shows its new number.
async function followEdited() {
  const field = byId("edited");
  const key = field && keyOf(seenIn(field));
  if (!key) return;
  const { number, holds } = await findTrial({ key });
  if (key !== keyOf(seenIn(field))) return;
  holdStill(() => write(field.form.querySelector("output"), holds));
  if (number && field !== document.activeElement) field.value = number;
}

async function lookedUp(form) {
  const { lookingUp } = form;
  await lookingUp;
  if (form.lookingUp !== lookingUp) throw new Refused("Another trial was chosen meanwhile. Nothing was saved.");
  if (seenIn(form)) return;
  // The look-up failed, or found nothing. Trying again shows the trial, so that the next press can change it.
  lookUp({ text: byId("edited").value.trim() });
  await form.lookingUp;
  throw new Refused(seenIn(form) ? "Nothing was saved yet. Check the trial that is shown, and press again." : form.querySelector("output").textContent);
}

// ---- Sending forms

// A request whose reply was lost goes again with its key, which the server has stored if it took effect.
// One that the server found doubtful is meant, if it is sent again.
async function send(form, { path, data }) {
  const body = JSON.stringify(data, exactly);
  if (form.unanswered?.request !== path + body) {
    form.unanswered = { request: path + body, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  }
  try {
    const reply = await post(path, body, { "Idempotency-Key": form.unanswered.key, Wary: form.doubted !== body });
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

// The first blank field of a later card.
function fieldAfter(card) {
  const blanks = all("article:not(.settled) [data-group=result]:not([data-recorded])").filter((field) => !field.value);
  return blanks.find((field) => follows(field, card) && !card.contains(field));
}

const leave = (card) => (fieldAfter(card) ?? byId("experiments")).focus({ preventScroll: !fieldAfter(card) });

function dismiss(card) {
  leave(card);
  redraw([card]);
}

// The next result can be typed before the server has replied, but its card waits for that reply.
function moveOn(form) {
  const next = form.closest("article") && fieldAfter(form.closest("article"));
  if (!next) return void form.querySelector("input:focus")?.select();
  next.form.waitsFor = form;
  next.focus();
  return next;
}

// A refused card gets the focus back, unless that would cut a number in two or the person has gone elsewhere.
function goBack(form, from, next) {
  if (next && (next.dataset.typed || next !== document.activeElement)) return;
  if (next) next.form.waitsFor = null;
  const field = form.querySelector("[aria-invalid]") ?? (from.matches("input") && form.contains(from) ? from : form.querySelector("input, button:enabled"));
  field.focus();
  field.select?.();
}

// What was typed after a card that was then refused may have been meant for either card, so it is not sent.
async function requireEarlierSaved(form) {
  const earlier = form.waitsFor;
  form.waitsFor = null;
  await earlier?.sending;
  if (!earlier?.refusal || !earlier.isConnected) return;
  all("[data-typed]", form).forEach(markBad);
  throw Object.assign(new Refused("What you typed after it is not saved either. Check each card."), { first: earlier.refusal.first });
}

// The server's objection to a card, with the outcomes at fault if it names any.
function object(card, { trial, outcomes }) {
  const filled = resultFields(card).filter((field) => field.value);
  filled.filter((field) => outcomes?.includes(nameOf(field)) ?? true).forEach(markBad);
  if (trial) see(card, trial);
}

// Send a form, and return the cards that were saved. A card that is refused keeps its `refusal`.
async function save(form, button) {
  const [card, isAll, from] = [form.closest("article"), form.id === "together", document.activeElement];
  const cards = isAll ? filledCards() : [card].filter(Boolean);
  const typed = () => (cards.length ? cards : [form]).flatMap((each) => all("[data-typed]", each));
  const { lookingUp } = form;
  let sent, next;
  const isTypedSince = () => sent && typed().some((field) => field.dataset.typed !== sent.get(field));
  form.refusal = null;
  if (notice.about === form) closeNotice();
  try {
    if (form.dataset.seen) await lookedUp(form);
    typed().forEach((field) => field.removeAttribute("aria-invalid"));
    const change = isAll ? requestForAll(form, cards) : request(form, button);
    sent = new Map("keep" in form.dataset ? [] : typed().map((field) => [field, field.dataset.typed]));
    next = moveOn(form);
    await requireEarlierSaved(form);
    const replies = [await send(form, change)].flat();
    if (next?.form.waitsFor === form) next.form.waitsFor = null;
    cards.forEach((each, place) => see(each, replies[place]));
    if (form.dataset.seen) {
      // The person knows of their own correction, so the trial's card need not tell them of it.
      all("article").filter((each) => keyOf(seenIn(each)) === keyOf(change.data.replaces)).forEach((each) => see(each, replies[0]));
      if (form.lookingUp === lookingUp) see(form, null);
    }
    if (card?.contains(document.activeElement) && !isTypedSince()) leave(card);
    for (const [field, typing] of sent) if (field.dataset.typed === typing) clear(field);
    toast(change.done);
    return cards;
  } catch (error) {
    if (error.trial && form.lookingUp === lookingUp) see(form, error.trial);
    if (card && error.outcomes) object(card, error);
    error.faults?.forEach((fault) => object(cards[fault.index], fault));
    const faults = (error.faults ?? []).map((fault) => `${cards[fault.index].ariaLabel}: ${fault.error}`);
    // Of several cards in a row that were not saved, the first is the one to mend.
    const first = error.first ?? { form, from, message: [error.message, ...faults].join("\n") };
    form.refusal = card && { first };
    if (card && (next || (!isTypedSince() && document.activeElement === from))) goBack(first.form, first.from, next);
    complain(error.first ? `${first.message}\n${error.message}` : first.message, byId("unlock").hidden ? first.form : byId("unlock"));
    return [];
  }
}

async function submit(form, button) {
  form.isMended = false;
  form.sending = save(form, button);
  await Promise.all([redraw(await form.sending), pause(SETTLE_MS)]);
}

// ---- Events

document.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  if (form === byId("unlock")) unlock(byId("token").value);
  else if (!form.jobs || form.isMended) occupy(form, submit(form, event.submitter));
});

let keystrokes = 0;
document.addEventListener("input", ({ target }) => {
  target.dataset.typed = ++keystrokes;
  target.removeAttribute("aria-invalid");
  // A press that follows a refusal and a new value is no double press, however soon it comes.
  if (target.form?.refusal) target.form.isMended = true;
  if (target.id === "edited") edit({ text: target.value.trim() });
  else if (target.id === "block") keepBlock(target.value);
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
  else if (button?.matches(".dismiss")) dismiss(button.closest("article"));
  else if (button?.dataset.edit) editRow(button);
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
for (const kind of ["play", "pause", "seeked", "volumechange"]) {
  document.addEventListener(kind, ({ target }) => target.matches(":hover") && byId("question")?.focus({ preventScroll: true }), true);
}

addEventListener("hashchange", enter);
enter();
keep(refresh, POLL_MS);
keep(refreshLazy, IN_VIEW_MS);
