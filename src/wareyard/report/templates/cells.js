// Opens a sweep's cell, from a link, a number or a figure's point. Names reach the page only as text nodes.
loading.push((async () => {
  const NEAR = 24; // pixels from a point, for a finger
  const root = document.getElementById("cell-viewer"), dialog = root.querySelector("dialog");
  const [previous, next] = dialog.querySelectorAll(".steps button"), field = root.querySelector("input");
  const cells = await unpack(root).json(); // as report/sweep_cells.py writes them
  let shown = 0;

  function make(tag, text, className = "") {
    return Object.assign(document.createElement(tag), { textContent: text, className });
  }

  function show(number) {
    if (!cells[number - 1]) return notify(`This sweep has no cell ${number}. Its last is ${cells.length}.`);
    const [setting, repeat, facts, [headings = [], ...lines]] = cells[number - 1];
    const repeats = cells.filter(([each]) => each === setting).length;
    const isText = headings.map((heading, i) => i === 0 || heading === "evidence");
    const row = (tag, line) => {
      const element = make("tr", "");
      element.append(...line.map((text, i) => make(tag, text, isText[i] ? "text" : "")));
      return element;
    };
    dialog.querySelector("h3").textContent =
      `Cell ${number}: ${[setting, `repeat ${repeat} of ${repeats}`].filter(Boolean).join(", ")}`;
    dialog.querySelector(".facts").replaceChildren(...facts.map((fact) => make("p", fact)));
    dialog.querySelector(".scroll").hidden = !lines.length;
    dialog.querySelector("thead").replaceChildren(row("th", headings));
    dialog.querySelector("tbody").replaceChildren(...lines.map((line) => row("td", line)));
    dialog.querySelector(".aside").textContent =
      (headings.includes("evidence") ? "Low and high end the 95% interval of a test paired over this cell's users. " : "") +
      `Row ${number} of results.csv names the cell's folder.`;
    // The focus must stay in the dialog, so a button at the end is not disabled: it goes round.
    previous.hidden = next.hidden = cells.length < 2;
    shown = number;
    if (!dialog.open) dialog.showModal();
  }

  openers.cell = show;
  previous.onclick = () => show(shown - 1 || cells.length);
  next.onclick = () => show((shown % cells.length) + 1);
  field.max = cells.length;
  field.form.onsubmit = (event) => {
    event.preventDefault();
    show(field.valueAsNumber);
  };
  addEventListener("hashchange", () => location.hash.startsWith("#cell-") || dialog.close());

  // Tab stops at one point of a figure, and the arrow keys go through the others from left to right.
  for (const svg of document.querySelectorAll("figure svg:has([data-target])")) {
    const across = (point) => point.transform.baseVal[0].matrix.e;
    const points = [...svg.querySelectorAll("[data-target]")].reverse().sort((a, b) => across(a) - across(b));
    const open = (point) => show(Number(point.dataset.target.replace("cell-", "")));
    const rest = (point) => points.forEach((each) => each.setAttribute("tabindex", each === point ? 0 : -1));
    svg.setAttribute("role", "group");
    for (const point of points) point.setAttribute("role", "button");
    rest(points[0]);
    svg.onkeydown = (event) => {
      const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
      if (!step && event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      if (!step) return open(event.target);
      const point = points.at((points.indexOf(event.target) + step) % points.length);
      rest(point);
      point.focus();
    };
    svg.onclick = ({ target, clientX, clientY }) => {
      const distance = (point) => {
        const { x, y, width, height } = point.getBoundingClientRect();
        return Math.hypot(x + width / 2 - clientX, y + height / 2 - clientY);
      };
      const nearest = points.includes(target) ? target : points.reduce((a, b) => (distance(b) < distance(a) ? b : a));
      if (distance(nearest) <= NEAR) open(nearest);
    };
  }
})());
