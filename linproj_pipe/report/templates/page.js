// Sorting and shortening of tables, and identification of the points of a plot.
(() => {
  "use strict";
  const VISIBLE_ROW_COUNT = 10; // as in page.css
  const MAX_POINT_DISTANCE = 24; // pixels
  const createButton = (textContent) => Object.assign(document.createElement("button"), { type: "button", textContent });

  function sortRows(table, header) {
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    for (const other of header.parentElement.cells) other.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    const compareRows = (...rows) => {
      const cells = rows.map((row) => row.cells[header.cellIndex]);
      if (!header.cellIndex) return sign * cells[0].textContent.localeCompare(cells[1].textContent, "en", { numeric: true });
      const [first, second] = cells.map((cell) => parseFloat(cell.dataset.value));
      // A missing value comes last in either direction.
      return Number.isNaN(first) - Number.isNaN(second) || sign * (first - second) || 0;
    };
    table.tBodies[0].append(...[...table.tBodies[0].rows].sort(compareRows));
  }
  for (const header of document.querySelectorAll(".sortable thead th")) {
    const button = createButton("");
    button.append(...header.childNodes);
    button.addEventListener("click", () => sortRows(header.closest("table"), header));
    header.append(button);
  }

  for (const table of document.querySelectorAll("table.long")) {
    const rowCount = table.tBodies[0].rows.length;
    if (rowCount <= VISIBLE_ROW_COUNT) continue;
    const button = createButton("");
    const toggleRows = () => {
      const isShort = table.classList.toggle("short");
      button.textContent = isShort ? `Show all ${rowCount} rows` : `Show ${VISIBLE_ROW_COUNT} rows`;
    };
    button.addEventListener("click", toggleRows);
    button.className = "more";
    toggleRows();
    table.after(button);
  }

  for (const figure of document.querySelectorAll("figure[data-points]")) {
    const points = JSON.parse(figure.dataset.points);
    const [image, marker, readout] = ["img", ".marker", ".readout"].map((name) => figure.querySelector(name));
    const hint = readout.textContent;
    const identifyPoint = ({ clientX, clientY }) => {
      const { left, top, width, height } = image.getBoundingClientRect();
      const getDistance = ([, , x, y]) => Math.hypot(left + x * width - clientX, top + y * height - clientY);
      const nearest = points.reduce((best, point) => (getDistance(point) < getDistance(best) ? point : best));
      const [label, value, x, y] = nearest;
      marker.hidden = getDistance(nearest) > MAX_POINT_DISTANCE;
      Object.assign(marker.style, { left: `${100 * x}%`, top: `${100 * y}%` });
      readout.textContent = marker.hidden ? hint : `${label}: ${value}`;
    };
    image.addEventListener("pointermove", identifyPoint);
    image.addEventListener("pointerdown", identifyPoint);
  }
})();
