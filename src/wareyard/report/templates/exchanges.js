"use strict";
// Draws any one exchange as a sequence diagram. Names reach the page only as text nodes.
(async () => {
  const MAX_CHOICES = 200, PAGE = 100, ROW = 30, TOP = 52, GUTTER = 84;
  const INK = "#1c2128", MUTED = "#68717c", FAILED = "#d55e00";
  const root = document.getElementById("exchanges");
  const [lane, party, exchange, page] = root.querySelectorAll("[name]");
  const status = root.querySelector("[role=status]"), save = root.querySelector("a");

  async function unpack(text) {
    const binary = atob(text), bytes = new Uint8Array(binary.length);
    for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
  }
  const { names, kinds, fates, lanes } = await unpack(root.querySelector("script").textContent);

  // An exchange is [party or null, number, flat list of messages]; report/exchanges.py writes these fields.
  const FIELDS = ["sender", "recipient", "kind", "micros", "bytes", "attempts", "fate"];
  function messagesOf([, , flat]) {
    const messages = [];
    for (let at = 0; at < flat.length; at += FIELDS.length) {
      messages.push(Object.fromEntries(FIELDS.map((field, i) => [field, flat[at + i]])));
    }
    return messages;
  }
  const involves = ([, , flat], matches) => flat.some((who, at) => at % FIELDS.length < 2 && matches[who]);
  const count = (n) => n.toLocaleString("en");
  const shorten = (name, room) => (name.length > room ? name.slice(0, room - 1) + "…" : name);

  function add(parent, tag, attributes, text) {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    if (text !== undefined) element.textContent = text;
    parent?.append(element);
    return element;
  }

  function arrow(svg, message, from, to, y) {
    const failed = message.fate > 0, stroke = failed ? FAILED : from < to ? "#0072b2" : "#009e73";
    const back = from < to ? -8 : 8, row = add(svg, "g", { class: "message" });
    add(row, "text", { x: GUTTER - 10, y: y + 4, "text-anchor": "end", fill: MUTED },
      `${(message.micros / 1e6).toFixed(3)} s`);
    add(row, "path", { d: `M${from} ${y}H${to}`, stroke, "stroke-dasharray": failed ? "4 3" : "none" });
    add(row, "path", { d: `M${to} ${y}l${back} -4v8z`, fill: stroke });
    const notes = [kinds[message.kind], `${count(message.bytes)} B`];
    if (message.attempts > 1) notes.push(`sent ${message.attempts} times`);
    if (failed) notes.push(fates[message.fate]);
    add(row, "text", {
      x: (from + to) / 2, y: y - 6, "text-anchor": "middle", fill: failed ? FAILED : INK,
      stroke: "white", "stroke-width": 3, "paint-order": "stroke",
    }, notes.join(" · "));
  }

  function diagram(messages) {
    const parties = [...new Set(messages.flatMap((message) => [message.sender, message.recipient]))];
    const gap = Math.max(720 / parties.length, 110), x = (who) => GUTTER + gap * (parties.indexOf(who) + 0.5);
    const width = GUTTER + gap * parties.length, height = TOP + ROW * messages.length;
    const svg = add(null, "svg", {
      width, height, viewBox: `0 0 ${width} ${height}`, "font-family": "Helvetica, Arial, sans-serif", "font-size": 12,
    });
    for (const who of parties) {
      add(svg, "path", { d: `M${x(who)} 26V${height}`, stroke: "#c3c9d1" });
      const label = add(svg, "text", { x: x(who), y: 18, "text-anchor": "middle", "font-weight": "bold", fill: INK },
        shorten(names[who], Math.floor(gap / 7.5)));
      add(label, "title", {}, names[who]);
    }
    messages.forEach((message, i) => arrow(svg, message, x(message.sender), x(message.recipient), TOP + ROW * i));
    return svg;
  }

  let found = [], messages = [];

  function draw() {
    const frame = root.querySelector(".diagram");
    frame.hidden = save.hidden = !messages.length;
    if (frame.hidden) return;
    const svg = diagram(messages.slice(page.value * PAGE, (Number(page.value) + 1) * PAGE));
    frame.replaceChildren(svg);
    save.href = "data:image/svg+xml," + encodeURIComponent(new XMLSerializer().serializeToString(svg));
  }

  function choose() {
    messages = found.length ? messagesOf(found[exchange.value]) : [];
    const pages = Array.from({ length: Math.ceil(messages.length / PAGE) }, (_, i) =>
      new Option(`${count(i * PAGE + 1)}–${count(Math.min((i + 1) * PAGE, messages.length))}`, i));
    page.replaceChildren(...pages);
    page.parentElement.hidden = pages.length < 2;
    const bytes = messages.reduce((sum, message) => sum + message.bytes * message.attempts, 0);
    const more = found.length > MAX_CHOICES ? ` The list has ${MAX_CHOICES} of ${count(found.length)} exchanges: type a name, or # and a number, for the others.` : "";
    status.textContent = found.length ? `${count(messages.length)} messages, ${count(bytes)} bytes.${more}` : "No exchange matches.";
    draw();
  }

  function search() {
    const wanted = party.value.trim().toLowerCase(), number = wanted.match(/^#(\d+)$/)?.[1];
    const matches = names.map((name) => name.toLowerCase().includes(wanted));
    const exact = ([who]) => names[who]?.toLowerCase() === wanted;
    found = lanes[lane.value][1].filter((each) => (number ? each[1] === Number(number) : involves(each, matches)));
    found.sort((a, b) => exact(b) - exact(a));
    exchange.replaceChildren(...found.slice(0, MAX_CHOICES).map(([who, id], i) =>
      new Option(`${who === null ? "peers" : names[who]} #${id}`, i)));
    choose();
  }

  lane.append(...lanes.map(([name], i) => new Option(name, i)));
  lane.value = lanes.length > 1 && lanes[0][0] === "setup" ? 1 : 0;
  lane.onchange = party.oninput = search;
  exchange.onchange = choose;
  page.onchange = draw;
  search();
})();
