// Name the row under the pointer, and choose it on a click or a tap.

// `candidates` gives the rows that are shown.
function listenForPointing(candidates) {
  const [holder, tip] = [byId("plot"), byId("tip")];

  function rowAt(event) {
    const corner = holder.getBoundingClientRect();
    const [left, top] = [event.clientX - corner.left, event.clientY - corner.top];
    const gapTo = (point) => {
      const [x, y] = onScreen(point);
      return Math.hypot(x - left, y - top);
    };
    let [best, nearest] = [
      null,
      view.frame.bbox.contains(left, top) ? (event.pointerType === "touch" ? 20 : 10) : -Infinity,
    ];
    const offer = (row, gap) => gap < nearest && ([best, nearest] = [row, gap]);
    // What is drawn larger wins over the small dots around it.
    for (const [row, point] of rings) offer(row, gapTo(point) - 5);
    for (const row of candidates()) {
      if (row.isDrawn) offer(row, gapTo(row.at) - (row.problem ? 4 : isUnusual(row) ? 2 : 0));
    }
    return [best, left, top, corner.width];
  }

  let pressed;
  holder.addEventListener("pointerdown", (event) => (pressed = event), true);
  holder.addEventListener(
    "pointerup",
    (event) => {
      const moved = Math.hypot(event.clientX - pressed?.clientX, event.clientY - pressed?.clientY);
      const [row] = moved < 6 ? rowAt(event) : [];
      if (row) change({ row });
    },
    true,
  );
  holder.addEventListener("pointerleave", () => (tip.hidden = true));
  holder.addEventListener(
    "pointermove",
    (event) => {
      const [row, left, top, width] = event.buttons ? [] : rowAt(event);
      tip.hidden = !row;
      if (!row) return;
      const about = [row.problem, data.scoring && `score ${scoreText(row.lof)}`].filter(Boolean);
      tip.textContent = [titleOf(row).slice(0, 200), ...about].join(" \u00b7 ");
      tip.style.inset =
        left < width / 2
          ? `${top - 12}px auto auto ${left + 14}px`
          : `${top - 12}px ${width - left + 14}px auto auto`;
    },
    true,
  );
}
