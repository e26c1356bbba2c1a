// The reader's decisions, which the browser keeps. They last as long as a row stays as it is.

const [ACCEPT, REPAIR] = ["accept", "repair"];
const marks = new Map();
let areMarksKept = true;

// Other local files can read the same storage, so it gets only hashes.
function hashed(text) {
  let [low, high] = [0x811c9dc5, 0x1b873593];
  for (let at = 0; at < text.length; at++) {
    low = Math.imul(low ^ text.charCodeAt(at), 0x01000193);
    high = Math.imul(high ^ (high >>> 15) ^ low, 0x85ebca6b);
  }
  return `${(low >>> 0).toString(36)}-${(high >>> 0).toString(36)}`;
}

const storagePrefix = `pglof ${hashed(JSON.stringify(data.home))} `;
// A decision on one repair says nothing of another.
const storageName = (row) => storagePrefix + hashed(`${row.where} ${row.failure?.assignment}`);

function withStorage(work) {
  try {
    work(localStorage);
  } catch {
    areMarksKept = false;
  }
}

function loadMarks() {
  withStorage((storage) => {
    const kept = new Map(
      Object.entries(storage).filter(([name]) => name.startsWith(storagePrefix)),
    );
    marks.clear();
    for (const row of kept.size ? rows : []) {
      const decision = kept.get(storageName(row));
      if (decision === ACCEPT || decision === REPAIR) marks.set(row, decision);
    }
  });
}

// A decision of null takes the mark away. Rows that SQL cannot tell apart are marked together.
function mark(some, decision) {
  const conditions = new Set(some.map((row) => row.where));
  for (const row of rows.filter((each) => conditions.has(each.where))) {
    if (decision) marks.set(row, decision);
    else marks.delete(row);
    const name = storageName(row);
    withStorage((storage) =>
      decision ? storage.setItem(name, decision) : storage.removeItem(name),
    );
  }
  change({ marks });
}

const toggleMark = (row, decision) => mark([row], marks.get(row) === decision ? null : decision);
const hasUpdate = (row) => Boolean(row.failure?.assignment && data.settling.update);
const decisionText = (row) =>
  ({ [ACCEPT]: "accepted", [REPAIR]: hasUpdate(row) ? "repair" : "by hand" })[marks.get(row)] ?? "";
