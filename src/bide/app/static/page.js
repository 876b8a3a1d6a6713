// Passes what the user does to the server, as actions, and shows the screen that comes back. Every decision is made there.
"use strict";

const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");
const on = (type, selector, handle) =>
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });

// The id outlives a reload, and the server keeps the tab's record under it.
const tab = (sessionStorage.bide ??= crypto.randomUUID());
const socket = new WebSocket(`ws://${location.host}/socket/${tab}`);
let sent = 0; // actions are numbered, and a screen says which one it answers
let shown = -1;
let uploading = false;
let dragged = null; // a field whose slider has moved since its value was last sent
const afterwards = [];

const isBusy = () => shown < sent || uploading || dragged !== null;
const showWaiting = () => document.body.classList.toggle("waiting", isBusy());
const settled = () => new Promise((resolve) => (isBusy() ? afterwards.push(resolve) : resolve()));

function act(name, value) {
  socket.send(JSON.stringify([++sent, name, value]));
  showWaiting();
}

function say(message) {
  byId("alert").textContent = message;
  byId("alert").hidden = !message;
}

function plotWidth() {
  return main.clientWidth - (matchMedia("(max-width: 56rem)").matches ? 55 : 460);
}

socket.onopen = () => act("resize", plotWidth());
socket.onclose = () => {
  document.body.className = "gone";
  say("This page has lost touch with bide. If bide app is still running, reload the page.");
};
addEventListener("pageshow", (event) => event.persisted && location.reload());

socket.onmessage = (event) => {
  const { number, html, fault } = JSON.parse(event.data);
  if (number < sent) return;
  const hadFocus = document.activeElement !== document.body;
  shown = number;
  main.classList.toggle("failed", Boolean(fault));
  if (fault) say(fault);
  else patch(main, Object.assign(document.createElement("template"), { innerHTML: html }).content);
  main.querySelectorAll("[type=range]").forEach(placeSlider);
  if (hadFocus && document.activeElement === document.body) byId("headline")?.focus({ preventScroll: true });
  if (dragged) sendField(dragged);
  showWaiting();
  if (!isBusy()) afterwards.splice(0).forEach((resolve) => resolve());
};

// Changes only what differs, so that focus, open folds and whatever is half typed stay as they are.
function patch(parent, wanted) {
  let old = parent.firstChild;
  for (const node of [...wanted.childNodes]) {
    const named = node.id && [...parent.children].find((child) => child.id === node.id);
    while (named && old && old !== named && !wantedLater(old, node)) old = dropped(old);
    const match = named || (old && !old.id && !node.id && old.nodeName === node.nodeName ? old : null);
    if (!match) parent.insertBefore(node, old);
    else if (match === old) old = old.nextSibling;
    else parent.insertBefore(match, old);
    if (match) update(match, node);
  }
  while (old) old = dropped(old);
}

function wantedLater(old, node) {
  for (let next = node; old.id && (next = next.nextElementSibling); ) if (next.id === old.id) return true;
  return false;
}

function dropped(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

function update(old, node) {
  if (!old.attributes) return old.data === node.data || (old.data = node.data);
  if (old.type === "range") return;
  const { value, checked } = node;
  for (const { name } of [...old.attributes]) if (!node.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value && name !== "open") old.setAttribute(name, value);
  patch(old, node);
  if (old.matches("input, select") && !old.unsent) Object.assign(old, old.type === "checkbox" ? { checked } : old.value === value ? {} : { value });
}

let width = innerWidth;
addEventListener("resize", () => width !== (width = innerWidth) && act("resize", plotWidth()));

function press(element) {
  say("");
  if (element.ariaDisabled === "true") return;
  act(element.dataset.action, JSON.parse(element.dataset.value));
  if (element.matches("#again, .examples *")) scrollTo(0, 0);
  if (element.matches("tr")) settled().then(() => byId("picture")?.scrollIntoView({ block: "nearest" }));
}

on("click", "[data-action]", press);
on("keydown", "tr[data-action]", (row, event) => event.key === "Enter" && press(row));
on("click", "#alert", () => say(""));
on("click", "[data-visit]", (link) => {
  const field = byId(`option-${link.dataset.visit}`);
  for (let fold = field; (fold = fold?.closest("details:not([open])")); ) fold.open = true;
  (field?.querySelector("summary") ?? field)?.focus();
});
on("change", "#job", (select) => act("ask", JSON.parse(select.value)));
on("input", "#find", (box) => act("find", box.value));
for (const type of ["mouseover", "focusin"]) on(type, ".curve button", (point) => (byId("point").textContent = point.ariaLabel));

// What is taken away waits for every edit, so that it answers to the inputs on screen.

on("click", "[data-copy]", async (button) => {
  const text = settled().then(() => new Blob([byId(button.dataset.copy).textContent], { type: "text/plain" }));
  await navigator.clipboard.write([new ClipboardItem({ "text/plain": text })]).then(
    () => (button.textContent = "Copied"),
    () => say("Nothing was copied."),
  );
  setTimeout(() => (button.textContent = "Copy"), 1500);
});
on("click", "[data-download]", async (button) => {
  await settled();
  if (!button.isConnected) return say("Nothing was downloaded, since these inputs have no answer.");
  Object.assign(document.createElement("a"), { href: `download/${tab}/${button.dataset.download}`, download: "" }).click();
});

// The form. A row's parts, end to end, are its value as the command would have it.

function valueOf(field) {
  const part = (control) => (control.matches("select, [type=checkbox]") ? JSON.parse(control.value) : control.value.trim());
  if (field.dataset.control === "list") return part(field.querySelector("select"));
  if (field.dataset.control === "ticks") return [...field.querySelectorAll(":checked")].map(part);
  const rows = [...field.querySelectorAll(".parts")].map((row) => [...row.querySelectorAll("select, input:not([type=range])")].map(part).join(""));
  return field.dataset.many ? rows : rows[0].replace(/^@$/, "");
}

function sendField(field) {
  if (dragged === field) dragged = null;
  for (const box of field.querySelectorAll("input")) box.unsent = false;
  act("edit", { job: byId("options").dataset.job, options: { [field.dataset.option]: valueOf(field) } });
}

on("input", "[data-option] [type=text]", (box) => (box.unsent = true));
on("change", "[data-option]", sendField);
on("focusout", "[data-option]", (field, event) => event.target.unsent && sendField(field));
addEventListener("beforeunload", () => document.activeElement.unsent && sendField(document.activeElement.closest("[data-option]")));
on("submit", "form", (_, event) => event.preventDefault());

// A slider moves the number in its box by ratios, and leaves what is written around it: 2%, 180d, $40.

function placeSlider(slider) {
  const box = slider.parentNode.querySelector("[type=text]");
  const text = box.value || box.placeholder;
  if (text === slider.ariaValueText) return;
  const [, before, digits, after] = text.match(/^([$€£¥]?)(\d*\.?\d+)(%?(?:\/.*|[a-z]*))$/) ?? [];
  slider.style.visibility = digits > 0 ? "" : "hidden";
  const reach = Math.log10(slider.dataset.reach);
  const top = slider.dataset.share ? Math.log10(after === "%" ? 99 : 0.99) : Infinity;
  const at = Math.log10(digits > 0 ? digits : 1);
  Object.assign(slider, { before, after, min: at - reach, max: Math.min(at + reach, top), step: reach / 40, value: at, ariaValueText: text });
}

on("input", "[type=range]", (slider) => {
  const box = slider.parentNode.querySelector("[type=text]");
  box.value = slider.ariaValueText = slider.before + Number((10 ** slider.value).toPrecision(2)) + slider.after;
  box.unsent = true;
  // While the server works, a drag waits its turn, so that answers keep coming.
  if (shown < sent) dragged = slider.closest("[data-option]");
  else sendField(slider.closest("[data-option]"));
});

// Files. The server refuses a large one too, but only here can that be said before it is sent.
async function upload(files, role = "") {
  const { limit, refusal } = byId("chooser").dataset;
  if (files.length !== 1) return say("Drop one file at a time.");
  if (files[0].size > Number(limit)) return say(refusal);
  say("");
  uploading = true;
  showWaiting();
  const reply = await fetch(`upload/${tab}?name=${encodeURIComponent(files[0].name)}${role && `&${role}`}`, { method: "POST", body: files[0] }).catch(() => null);
  say(reply ? await reply.text() : "That could not be read. If it is a folder, drop a file from inside it.");
  uploading = false;
  if (reply?.status === 204) scrollTo(0, 0);
  act("resize", plotWidth());
}

on("click", "[data-browse]", (button) => {
  byId("chooser").dataset.role = button.dataset.browse;
  byId("chooser").click();
});
on("change", "#chooser", (chooser) => {
  if (chooser.files.length) upload([...chooser.files], chooser.dataset.role);
  chooser.value = "";
});
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", type === "dragover");
    if (type === "drop") upload([...event.dataTransfer.files]);
  });
}

// Dragging across the plot zooms to that stretch.
on("pointerdown", ".plot", (plot, down) => {
  const frame = plot.getBoundingClientRect();
  const [left, right] = JSON.parse(plot.dataset.axes);
  const [first, last] = JSON.parse(plot.dataset.limits);
  const brush = Object.assign(document.createElement("div"), { className: "brush" });
  const stretch = (event) =>
    [down, event].map(({ clientX }) => Math.min(Math.max((clientX - frame.left) / frame.width, left), right)).sort((a, b) => a - b);
  const finish = () => {
    brush.remove();
    plot.onpointermove = plot.onpointerup = null;
  };
  plot.setPointerCapture(down.pointerId);
  plot.onpointermove = (event) => {
    const [from, to] = stretch(event);
    Object.assign(brush.style, { left: `${100 * from}%`, width: `${100 * (to - from)}%` });
    plot.append(brush);
  };
  plot.onpointercancel = finish;
  plot.onpointerup = (event) => {
    const [from, to] = stretch(event);
    finish();
    if (to - from > 0.01) act("zoom", [from, to].map((share) => first + ((last - first) * (share - left)) / (right - left)));
  };
});
on("dblclick", ".plot", () => act("zoom", null));
