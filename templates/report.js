// Adds search and sorting to the index. Without JavaScript, the table shows every row in input order.
const table = document.getElementById("entries");
const rows = [...table.tBodies[0].rows];
const headerCells = [...table.tHead.rows[0].cells];
const searchInput = document.querySelector("input[type=search]");
const collator = new Intl.Collator(undefined, { numeric: true });

const normalizeText = text => text.normalize("NFD").replace(/[\p{M}“”"]/gu, "").toLowerCase();
const normalizeName = name => normalizeText(name).replace(/\s/g, "");

// A field is a feature, the id, the title or the prediction. It has several names, and its value several spellings.
const fieldNames = JSON.parse(table.dataset.facts).map(names => names.map(normalizeName));
const rowValues = rows.map(row => normalizeText(row.dataset.values).split("\t").map(value => value.split("\n")));
const rowIds = rows.map(row => normalizeText(row.querySelector("a").textContent));
const rowTexts = rows.map((row, rowIndex) => {
  const cellTexts = [...row.cells].map(cell => normalizeText(cell.textContent));
  return [...cellTexts, ...rowValues[rowIndex].flat()].join("\n");
});
const rowIndices = [...rows.keys()];

// The query and the sort order are in sessionStorage, so they survive a visit to a row's page.
const storageKey = `xai-causal ${location.pathname}`;
const state = { query: "", column: -1, sign: 1 };

function loadState() {
  try {
    Object.assign(state, JSON.parse(sessionStorage.getItem(storageKey)));
  } catch { /* The browser may deny access to storage. */ }
}

function updateState(changes) {
  Object.assign(state, changes);
  try {
    sessionStorage.setItem(storageKey, JSON.stringify(state));
  } catch { /* The browser may deny access to storage. */ }
}

// Scripts that write no spaces have no word boundaries. A number continues after "." or ",".
const WORD_CHARACTER = String.raw`[[\p{L}\p{N}]--[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{scx=Thai}]]`;
const WORD_START = String.raw`(?<!${WORD_CHARACTER}|\d[.,](?=\d))`;
const WORD_END = String.raw`(?!${WORD_CHARACTER}|(?<=\d)[.,]\d)`;

const escapePattern = text => text.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&");
const parseNumber = text => (text ? Number(text.replaceAll(",", "")) : NaN);

// Matches `text` as a phrase of whole words. If no row has it, each word may be the start of any word.
function parseWords(text) {
  const phrasePattern = new RegExp(WORD_START + escapePattern(text) + WORD_END, "v");
  const hasPhrase = rowIndex => phrasePattern.test(rowTexts[rowIndex]);
  if (rowIndices.some(hasPhrase)) return hasPhrase;
  const prefixPatterns = text.split(/\s+/).map(word => new RegExp(WORD_START + escapePattern(word), "v"));
  return rowIndex => prefixPatterns.every(pattern => pattern.test(rowTexts[rowIndex]));
}

// Returns a predicate of a row index for name=value or for words. Throws a RangeError for an unknown name.
function parseCondition(text) {
  const [, name, value] = text.match(/^([^=]+?)\s*=\s*(.*)$/) ?? [];
  if (!name) return parseWords(text);
  const fieldIndex = fieldNames.findIndex(names => names.includes(normalizeName(name)));
  if (fieldIndex >= 0) {
    const isEqual = spelling => spelling === value || parseNumber(spelling) === parseNumber(value);
    return rowIndex => rowValues[rowIndex][fieldIndex].some(isEqual);
  }
  if (rowTexts.some(rowText => rowText.includes(text))) return parseWords(text);
  throw new RangeError(`This report has no column “${name}”.`);
}

// A query is either an exact id or comma-separated conditions.
function parseQuery(query) {
  if (rowIds.includes(query)) return [rowIndex => rowIds[rowIndex] === query];
  // A comma after name=value belongs to the value if some row has that value.
  if (/^[^,]*=/.test(query) && rowIndices.some(parseCondition(query))) return [parseCondition(query)];
  return query.split(/,\s+|,(?=[^,]*=)|,$/).filter(Boolean).map(parseCondition);
}

function findMatches(query) {
  if (!query) return { matches: rowIndices, message: "" };
  try {
    const predicates = parseQuery(query);
    const matches = rowIndices.filter(rowIndex => predicates.every(predicate => predicate(rowIndex)));
    if (!matches.length) return { matches, message: `No row of this report matches “${state.query}”.` };
    return { matches, message: `${matches.length} of ${rows.length} rows match.` };
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    return { matches: [], message: error.message };
  }
}

function filterRows() {
  const { matches, message } = findMatches(normalizeText(state.query).trim());
  const matchSet = new Set(matches);
  rows.forEach((row, rowIndex) => {
    row.hidden = !matchSet.has(rowIndex);
  });
  document.getElementById("found").textContent = message;
}

function compareCells(left, right) {
  if (left.dataset.value) return left.dataset.value - right.dataset.value;
  return collator.compare(left.textContent, right.textContent);
}

function sortRows() {
  const { column, sign } = state;
  if (column < 0) return;
  headerCells.forEach(headerCell => headerCell.removeAttribute("aria-sort"));
  headerCells[column].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const sortedRows = [...rows].sort((left, right) => sign * compareCells(left.cells[column], right.cells[column]));
  table.tBodies[0].replaceChildren(...sortedRows);
}

headerCells.forEach((headerCell, column) => {
  const button = document.createElement("button");
  button.append(...headerCell.childNodes);
  headerCell.append(button);
  button.addEventListener("click", () => {
    updateState({ column, sign: state.column === column ? -state.sign : 1 });
    sortRows();
  });
});
searchInput.addEventListener("input", () => {
  updateState({ query: searchInput.value });
  filterRows();
});

loadState();
searchInput.hidden = false;
searchInput.value = state.query;
filterRows();
sortRows();
