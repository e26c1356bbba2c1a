// What is drawn around the chosen row: its neighbours, and its repair, its region or its track.

// A chosen fix has so many on each side of it drawn, and the nearer ones brought into view.
const [TRACK_FIXES, TRACK_FIXES_IN_VIEW] = [60, 12];

// The rows that pass and share this row's group and its first levels of regions.
function regionOf(row, depth) {
  const shared = row.facets.slice(0, data.isGrouped + depth);
  if (!shared.length) return [];
  return drawnRows.filter(
    (other) => !other.problem && shared.every((value, at) => other.facets[at] === value),
  );
}

// The unbroken run of fixes around this one, in order of time.
function trackOf(row) {
  if (!(row.step > NONE)) return [];
  const near = new Map(
    rows
      .filter((other) => Math.abs(other.step - row.step) <= TRACK_FIXES)
      .map((each) => [each.step, each]),
  );
  const fixes = [row];
  while (fixes[0].step > 0 && near.has(fixes[0].step - 1))
    fixes.unshift(near.get(fixes[0].step - 1));
  while (near.has(fixes.at(-1).step + 1)) fixes.push(near.get(fixes.at(-1).step + 1));
  return fixes;
}

// The chosen row's neighbours, each with the position of its ring.
let rings = [];

// Gives the positions to bring into view.
function drawChosen(row) {
  const own = row?.isDrawn ? [row.at] : [];
  const fromOwn = (points) => ({ from: points.map(() => own[0]) });
  const beside = (other) => seenFrom(own[0], other.at);
  const landing = row?.failure?.repair ? [positionOf(row.failure.repair)] : [];
  const region = row?.failure?.depth ? regionOf(row, row.failure.depth) : [];
  const toRegion = own.length ? nearestTo(own[0], region, 1) : [];
  const fixes = own.length ? trackOf(row) : [];
  rings = (row?.detail?.neighbors ?? []).map((other) => [other, beside(other)]);
  const links = rings.map(([, point]) => point);

  fill("chosen", own);
  fill("links", links, fromOwn(links));
  fill("landing", landing);
  fill("repair", own.length ? landing : [], own.length ? fromOwn(landing) : {});
  fill("region", positions(region));
  fill("toRegion", toRegion, fromOwn(toRegion));
  fill("track", fixes.map(beside), {
    from: fixes.map((_, at) => beside(fixes[Math.max(at - 1, 0)])),
  });

  const nearFixes = fixes.filter((fix) => Math.abs(fix.step - row.step) <= TRACK_FIXES_IN_VIEW);
  const context = [
    ...links,
    ...toRegion,
    ...bulkOf(region),
    ...(fixes.length > 1 ? nearFixes.map(beside) : []),
  ];
  const centres = [...own, ...landing];
  if (centres.length)
    return [...centres, ...(context.length ? context : nearestTo(centres.at(-1), drawnRows, 20))];
  // A row with no place is shown by the finest of its regions that has other rows.
  const regions = row
    ? row.facets.map((_, at) => regionOf(row, row.facets.length - data.isGrouped - at))
    : [];
  return bulkOf(regions.find((some) => some.length) ?? rows);
}
