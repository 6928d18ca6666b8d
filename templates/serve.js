// The form also works without JavaScript. This script restores each row on Back and Forward,
// although responses must not be cached, and keeps the form's values when a request fails.
// Each history entry stores the submitted form data, and the edits that are not yet submitted.
const getForm = () => document.getElementById("row");
const getInputs = () => [...getForm().querySelectorAll("input[name]:not([type=hidden]), select, textarea")];
const isCheckbox = input => input.type === "checkbox";
const getInputKey = input => (isCheckbox(input) ? `xc-none:${input.value}` : input.name);
const getInputValue = input => (isCheckbox(input) ? input.checked : input.value);
const readValues = () => new Map(getInputs().map(input => [getInputKey(input), getInputValue(input)]));

let latestRequestNumber = 0;
let renderedValues = readValues();

// Returns the [key, value] pairs that differ from `referenceValues`.
function findEdits(referenceValues) {
  return [...readValues()].filter(([key, value]) => value !== referenceValues.get(key));
}

// An id or a pasted row is left out, since it would be restored beside another row's answer.
function findFieldEdits() {
  return findEdits(renderedValues).filter(([key]) => key !== "xc-find" && key !== "xc-paste");
}

function applyEdits(edits) {
  const values = new Map(edits);
  for (const input of getInputs().filter(input => values.has(getInputKey(input)))) {
    const value = values.get(getInputKey(input));
    if (input.options && ![...input.options].some(option => option.value === value)) {
      input.add(new Option(value, value));
    }
    input[isCheckbox(input) ? "checked" : "value"] = value;
    if (value) input.closest("details")?.setAttribute("open", "");
  }
}

function saveEdits() {
  const edits = findFieldEdits();
  document.querySelector(".outdated")?.toggleAttribute("hidden", edits.length === 0);
  history.replaceState({ ...history.state, edits }, "");
}

// Removes the current row at once, so that it cannot remain if the next request fails.
function clearPage() {
  for (const input of getForm().querySelectorAll("input[name], select, textarea")) {
    if (isCheckbox(input)) input.checked = false;
    else input.value = "";
  }
  document.querySelector("main").replaceChildren();
  renderedValues = readValues();
}

// Returns the response as a document, or null after a network error.
async function fetchPage(formEntries) {
  try {
    const response = await fetch(location.origin + location.pathname, {
      method: "POST",
      body: new URLSearchParams(formEntries),
      headers: { Accept: "text/html" },
    });
    return new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    return null;
  }
}

function showError(message) {
  const alert = document.createElement("p");
  Object.assign(alert, { className: "refusal", tabIndex: -1, role: "alert", textContent: message });
  getForm().querySelector(":scope > [role=alert]")?.remove();
  getForm().querySelector("h2").after(alert);
}

function focusElement(element, block) {
  element.focus({ preventScroll: true });
  element.scrollIntoView({ block });
}

function focusResult() {
  const errorElement = getForm().querySelector(":scope > [role=alert], [aria-invalid]");
  if (errorElement) focusElement(errorElement, "center");
  else focusElement(document.querySelector("main.answered") ?? getForm(), "start");
}

// Shows `page`, and keeps `edits`, which were made while it was loading.
function replacePage(page, edits) {
  const { id: focusedId, selectionStart, selectionEnd } = document.activeElement;
  const main = page.querySelector("main");
  getForm().replaceWith(page.getElementById("row"));
  document.querySelector("main").replaceWith(main);
  renderedValues = readValues();
  applyEdits(edits);
  main.dispatchEvent(new Event("xc-update", { bubbles: true }));

  const editedInput = edits.length > 0 && focusedId && document.getElementById(focusedId);
  if (!editedInput) return focusResult();
  editedInput.focus();
  if (selectionStart != null) editedInput.setSelectionRange?.(selectionStart, selectionEnd);
}

// Returns whether the response replaced the form. A newer request discards this one's response.
async function submitForm(formEntries, restoredEdits = []) {
  const requestNumber = ++latestRequestNumber;
  const submittedValues = readValues();
  document.body.setAttribute("aria-busy", "true");
  const page = await fetchPage(formEntries);
  if (requestNumber !== latestRequestNumber) return false;
  document.body.removeAttribute("aria-busy");
  if (page?.getElementById("row")) {
    replacePage(page, [...restoredEdits, ...findEdits(submittedValues)]);
    return true;
  }
  showError(page?.querySelector("[role=alert]")?.textContent ?? "The server did not answer. Try again.");
  focusResult();
  return false;
}

async function restoreHistoryState() {
  const { submittedEntries = [], edits = [] } = history.state ?? {};
  clearPage();
  if (await submitForm(submittedEntries, edits)) saveEdits();
}

document.addEventListener("submit", async event => {
  if (event.target !== getForm()) return;
  event.preventDefault();
  const submittedEntries = [...new FormData(getForm(), event.submitter)];
  if (!(await submitForm(submittedEntries))) return;
  // The edits now belong to the new entry, so Back shows the values that its answer is about.
  history.replaceState({ ...history.state, edits: [] }, "");
  history.pushState({ submittedEntries }, "");
  saveEdits();
});

document.addEventListener("input", ({ target }) => {
  if (!getForm().contains(target)) return;
  // A field has either a text or its "None" checkbox.
  for (const input of target.closest(".field")?.querySelectorAll("input") ?? []) {
    if (input === target || !getInputValue(target)) continue;
    if (isCheckbox(input)) input.checked = false;
    else input.value = "";
  }
  saveEdits();
});

document.addEventListener("keydown", event => {
  if (event.key !== "Enter" || event.isComposing || event.target.id !== "find") return;
  event.preventDefault();
  event.target.nextElementSibling.click();
});

document.addEventListener("click", event => {
  const href = event.target.closest("a")?.getAttribute("href");
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (href === "./") { // Clear
    event.preventDefault();
    history.pushState({}, "");
    restoreHistoryState();
  } else if (href?.startsWith("#")) { // a fragment navigation would add an entry without a row
    event.preventDefault();
    const target = document.getElementById(href.slice(1));
    if (target) focusElement(target, "start");
  }
});

addEventListener("popstate", restoreHistoryState);
// A browser may keep the state when the same URL is opened anew, which must give an empty form.
if (performance.getEntriesByType("navigation")[0]?.type === "navigate") history.replaceState(null, "");
else if (history.state) restoreHistoryState();
