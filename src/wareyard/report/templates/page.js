"use strict";
// What every page does: downloads, choices, and links to what a script has to draw.
const count = (n) => n.toLocaleString("en");

// The reverse of toolkit/packing.py.
function unpack(element) {
  const binary = atob(element.dataset.packed), bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

function notify(words) {
  document.getElementById("notice-text").textContent = words;
  document.getElementById("notice").showModal();
}

async function offer(link) {
  const type = link.download.endsWith(".svg") ? "image/svg+xml" : "text/csv";
  link.href = URL.createObjectURL(new Blob([await unpack(link).arrayBuffer()], { type }));
}

for (const choice of document.querySelectorAll(".choice")) {
  const buttons = choice.querySelectorAll(":scope > fieldset input");
  choice.firstElementChild.onchange = () =>
    choice.querySelectorAll(":scope > .option").forEach((option, i) => (option.hidden = !buttons[i].checked));
}

// A link to #KIND-N calls openers[KIND](N). A viewer adds its opener, and its promise to `loading`.
const openers = {
  message: (n) => notify(`Message ${n} is not in this page. “wareyard trace FOLDER --message ${n}” shows it.`),
};
const loading = [...document.querySelectorAll("a[data-packed]")].map(offer);

function follow() {
  const [, kind, number] = location.hash.match(/^#(message|cell)-(\d+)$/) ?? [];
  openers[kind]?.(Number(number));
  document.getElementById(location.hash.slice(1))?.querySelector(":scope > details")?.setAttribute("open", "");
}

addEventListener("DOMContentLoaded", async () => {
  await Promise.all(loading);
  addEventListener("hashchange", follow);
  // A link to where the address already points changes no hash.
  addEventListener("click", ({ target }) => {
    if (target.closest("a")?.getAttribute("href") === location.hash) setTimeout(follow);
  });
  follow();
  document.body.dataset.ready = "";
});
