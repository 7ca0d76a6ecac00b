// Draws any one exchange as a sequence diagram. Names reach the page only as text nodes.
loading.push((async () => {
  const MAX_CHOICES = 200, PAGE = 100, ROW = 34, TOP = 54, GUTTER = 70;
  const INK = "#1c2128", MUTED = "#68717c", FAILED = "#b34700", MARKED = "#fff3c4"; // as in toolkit/svg.py
  const root = document.getElementById("exchanges"), frame = root.querySelector(".diagram");
  const [lane, party, exchange, page] = root.querySelectorAll("[name]");
  const status = root.querySelector("[role=status]"), save = root.querySelector("a");
  const { names, kinds, fates, lanes } = await unpack(root).json();

  // An exchange is [party or null, number, flat list of messages]; report/exchanges.py writes these fields.
  const FIELDS = ["sender", "recipient", "kind", "micros", "bytes", "attempts", "fate", "step"];
  function messagesOf([, , flat]) {
    const messages = [];
    for (let at = 0, number = 0; at < flat.length; at += FIELDS.length) {
      const message = Object.fromEntries(FIELDS.map((field, i) => [field, flat[at + i]]));
      number += message.step;
      messages.push({ ...message, number });
    }
    return messages;
  }
  function placeOf(wanted, [, , flat]) {
    for (let place = 0, number = 0; place * FIELDS.length < flat.length; place++) {
      number += flat[(place + 1) * FIELDS.length - 1];
      if (number === wanted) return place;
    }
    return -1;
  }
  const involves = ([, , flat], matches) => flat.some((who, at) => at % FIELDS.length < 2 && matches[who]);
  const shorten = (name, room) => (name.length > room ? name.slice(0, room - 1) + "…" : name);
  const owner = ([who]) => (who === null ? "peers" : names[who]);

  function add(parent, tag, attributes, text) {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    if (text !== undefined) element.textContent = text;
    parent?.append(element);
    return element;
  }

  function notesOn(message) {
    const notes = [kinds[message.kind], `${count(message.bytes)} B`];
    if (message.attempts > 1) notes.push(`sent ${message.attempts} times`);
    return message.fate > 0 ? [...notes, fates[message.fate]] : notes;
  }

  function arrow(svg, message, from, to, y, width) {
    const failed = message.fate > 0, stroke = failed ? FAILED : from < to ? "#0072b2" : "#009e73";
    const notes = notesOn(message);
    const row = add(svg, "g", { class: "message", "data-number": message.number });
    const isMarked = message.number === marked, paper = isMarked ? MARKED : "white";
    if (isMarked) {
      row.classList.add("marked");
      row.setAttribute("tabindex", -1);
      row.setAttribute("aria-label",
        `Message ${marked}, from ${names[message.sender]} to ${names[message.recipient]}: ${notes.join(", ")}`);
      add(row, "rect", { x: 3, y: y - 22, width: width - 6, height: ROW - 2, rx: 4, fill: paper });
    }
    const gutter = { x: GUTTER - 6, "text-anchor": "end", fill: isMarked ? INK : MUTED };
    add(row, "text", { ...gutter, y: y + 5 }, `${(message.micros / 1e6).toFixed(3)} s`);
    add(row, "path", { d: `M${from} ${y}H${to}`, stroke, "stroke-dasharray": failed ? "4 3" : "none" });
    add(row, "path", { d: `M${to} ${y}l${from < to ? -8 : 8} -4v8z`, fill: stroke });
    add(row, "text", {
      x: (from + to) / 2, y: y - 6, "text-anchor": "middle", fill: failed ? FAILED : INK,
      stroke: paper, "stroke-width": 3, "paint-order": "stroke",
    }, notes.join(" · "));
    add(row, "text", { ...gutter, y: y - 8, "font-weight": "bold" }, String(message.number));
  }

  function diagram(messages) {
    const parties = [...new Set(messages.flatMap((message) => [message.sender, message.recipient]))];
    const halfLabels = messages.map((message) => 3.5 * notesOn(message).join(" · ").length);
    const gap = Math.floor(Math.max((root.clientWidth - GUTTER - 16) / parties.length, 110, ...halfLabels));
    const x = (who) => GUTTER + gap * (parties.indexOf(who) + 0.5);
    const width = GUTTER + gap * parties.length, height = TOP + ROW * messages.length - 16;
    const svg = add(null, "svg", {
      width, height, viewBox: `0 0 ${width} ${height}`, "font-family": "Helvetica, Arial, sans-serif", "font-size": 12,
    });
    add(svg, "rect", { width: "100%", height: "100%", fill: "white" });
    for (const who of parties) {
      add(svg, "path", { d: `M${x(who)} 26V${height}`, stroke: "#c3c9d1" });
      const label = add(svg, "text", { x: x(who), y: 18, "text-anchor": "middle", "font-weight": "bold", fill: INK },
        shorten(names[who], Math.floor(gap / 7.5)));
      add(label, "title", {}, names[who]);
    }
    messages.forEach((each, i) => arrow(svg, each, x(each.sender), x(each.recipient), TOP + ROW * i, width));
    return svg;
  }

  // `picked` is the exchange that the reader last saw by choice. It outlasts a method that lacks its party.
  let listed = [], matching = 0, messages = [], picked = null, marked = null;

  function draw() {
    frame.hidden = save.hidden = !messages.length;
    if (frame.hidden) return;
    const svg = diagram(messages.slice(page.value * PAGE, (Number(page.value) + 1) * PAGE));
    frame.replaceChildren(svg);
    save.href = "data:image/svg+xml," + encodeURIComponent(new XMLSerializer().serializeToString(svg));
  }

  function show() {
    const shown = listed[exchange.value];
    messages = shown ? messagesOf(shown) : [];
    const pages = Array.from({ length: Math.ceil(messages.length / PAGE) }, (_, i) =>
      new Option(`${count(i * PAGE + 1)}–${count(Math.min((i + 1) * PAGE, messages.length))}`, i));
    page.replaceChildren(...pages);
    page.value = Math.floor(Math.max(messages.findIndex((each) => each.number === marked), 0) / PAGE);
    page.parentElement.hidden = pages.length < 2;
    const bytes = messages.reduce((sum, message) => sum + message.bytes * message.attempts, 0);
    const said = [`${count(messages.length)} message${messages.length === 1 ? "" : "s"}, ${count(bytes)} bytes.`];
    if (shown && picked[0] !== null && shown[0] !== picked[0]) {
      said.unshift(`${owner(picked)} has no exchange here, so this is that of ${owner(shown)}.`);
    }
    if (matching > listed.length) {
      said.push(`The list has ${count(listed.length)} of ${count(matching)} exchanges: type a name, or # and a number, for the others.`);
    }
    status.textContent = shown ? said.join(" ") : "No exchange matches.";
    draw();
  }

  function list() {
    const wanted = party.value.trim().toLowerCase(), number = wanted.match(/^#(\d+)$/)?.[1];
    const matches = names.map((name) => name.toLowerCase().includes(wanted));
    const exact = ([who]) => names[who]?.toLowerCase() === wanted;
    const found = lanes[lane.value][1].filter((each) => (number ? each[1] === Number(number) : involves(each, matches)));
    found.sort((a, b) => exact(b) - exact(a));
    picked ??= found[0];
    const own = found.filter(([who]) => who === picked[0]);
    const kept = own.find((each) => each[1] === picked[1]) ?? own[0] ?? found[0];
    matching = found.length;
    listed = found.slice(0, MAX_CHOICES);
    if (kept && !listed.includes(kept)) listed.push(kept);
    exchange.replaceChildren(...listed.map((each, i) => new Option(`${owner(each)} #${each[1]}`, i)));
    exchange.value = listed.indexOf(kept);
    show();
  }

  const absent = openers.message;
  openers.message = (number) => {
    for (const [index, [, exchanges]] of lanes.entries()) {
      const holder = exchanges.find((each) => placeOf(number, each) >= 0);
      if (!holder) continue;
      [lane.value, party.value, picked, marked] = [index, "", holder, number];
      list();
      root.scrollIntoView();
      const row = frame.querySelector(".marked");
      row.querySelector("[paint-order]").scrollIntoView({ block: "center", inline: "center" });
      return row.focus({ preventScroll: true });
    }
    absent(number);
  };

  lane.append(...lanes.map(([name], i) => new Option(name, i)));
  lane.value = lanes.length > 1 && lanes[0][0] === "setup" ? 1 : 0;
  lane.onchange = list;
  party.oninput = () => { picked = null; list(); };
  exchange.onchange = () => { picked = listed[exchange.value]; show(); };
  page.onchange = draw;
  list();
})());
