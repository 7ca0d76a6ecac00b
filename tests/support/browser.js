// What browser.py measures inside a page. A function that gives a list gives the faults that it found.
const all = (selector) => [...document.querySelectorAll(selector)];
const seen = (element) => element.checkVisibility() && element.getClientRects().length > 0;
const named = (element) => `${element.tagName} ${element.textContent.trim().slice(0, 40)}`;
const scope = () => document.querySelector("dialog[open]") ?? document.body;

function texts() {
  const walker = document.createTreeWalker(scope(), NodeFilter.SHOW_TEXT), found = [];
  while (walker.nextNode()) {
    const node = walker.currentNode;
    if (node.data.trim() && !node.parentElement.matches("title, option") && seen(node.parentElement)) found.push(node);
  }
  return found;
}

function firstScreen() {
  const above = (node) => {
    const range = document.createRange();
    range.selectNode(node);
    const box = range.getBoundingClientRect();
    return box.top >= 0 && box.bottom <= innerHeight;
  };
  return texts().filter(above).map((node) => node.data).join(" ").replace(/\s+/g, " ");
}

function rgba(colour, opacity = 1) {
  const [red, green, blue, alpha = 1] = colour.match(/^rgb/) ? colour.match(/[\d.]+/g).map(Number) : [0, 0, 0, 0];
  return [red, green, blue, alpha * opacity];
}
const over = (under, top) => [0, 1, 2].map((i) => top[i] * top[3] + under[i] * (1 - top[3]));
function luminance(colour) {
  const [red, green, blue] = colour.map((c) => (c <= 10.3 ? c / 3294.6 : ((c / 255 + 0.055) / 1.055) ** 2.4));
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}
function contrast(top, ground) {
  const [one, other] = [luminance(over(ground, top)) + 0.05, luminance(ground) + 0.05];
  return Math.max(one / other, other / one);
}
function paint(element, how = "fill") {
  const style = getComputedStyle(element);
  return rgba(style[how], style[`${how}Opacity`]);
}
const background = (element) =>
  element ? over(background(element.parentElement), rgba(getComputedStyle(element).backgroundColor)) : [255, 255, 255];

const isDark = () => luminance(background(document.body)) < 0.1;
const overflow = () => Math.max(...[document.documentElement, scope()].map((each) => each.scrollWidth - each.clientWidth));
const unfold = () => all("details").forEach((each) => (each.open = true));

// WCAG's 4.5 for text and, in the dark, its 3 for solid marks. A figure's text must be whole, and 9 px high.
function unreadable() {
  const faults = [], boxes = new Map();
  for (const element of new Set(texts().map((node) => node.parentElement))) {
    const svg = element.closest("svg");
    let ground = background(element), ink = rgba(getComputedStyle(element).color);
    if (svg) {
      if (!boxes.has(svg)) boxes.set(svg, [...svg.querySelectorAll("rect")].map((each) => [each, each.getBoundingClientRect()]));
      const box = element.getBoundingClientRect(), sheet = svg.getBoundingClientRect();
      const [x, y] = [box.left + box.width / 2, box.top + box.height / 2];
      for (const [rect, { left, right, top, bottom }] of boxes.get(svg)) {
        if (left <= x && x <= right && top <= y && y <= bottom) ground = over(ground, paint(rect));
      }
      ink = paint(element);
      const pixels = (parseFloat(getComputedStyle(element).fontSize) * sheet.width) / svg.viewBox.baseVal.width;
      if (pixels < 9) faults.push(`tiny: ${named(element)}`);
      if (box.left < sheet.left - 1 || box.right > sheet.right + 1 || box.bottom > sheet.bottom + 1) faults.push(`cut off: ${named(element)}`);
    }
    if (contrast(ink, ground) < 4.5) faults.push(`faint: ${named(element)}`);
  }
  const paperOrGrid = ["white", "#e4e7eb", "#fff3c4"], ground = background(document.body);
  for (const how of isDark() ? ["fill", "stroke"] : []) {
    for (const mark of all(`svg :is(path, rect, circle)[${how}]`)) {
      const colour = mark.getAttribute(how), ink = paint(mark, how);
      if (ink[3] === 1 && !paperOrGrid.includes(colour) && contrast(ink, ground) < 3) faults.push(`faint ${how}: ${colour}`);
    }
  }
  return [...new Set(faults)].slice(0, 10);
}

function deadLinks() {
  const works = (href) =>
    /^(blob:|data:|#(message|cell)-\d+$)/.test(href) || (href?.startsWith("#") && document.getElementById(href.slice(1)));
  return all("a").filter((link) => !link.hidden && !works(link.getAttribute("href"))).map(named);
}

// Arrow keys reach the other buttons of a radio group, and the other points of a figure.
const controls = () =>
  all("a, button, input, select, summary, [tabindex]").filter((each) => scope().contains(each) && seen(each) &&
    !each.matches(":disabled, [type=radio]:not(:checked), [tabindex='-1']"));

// Returns how many presses of Tab go once round the page. A box that scrolls takes one too.
function watchFocus() {
  window.focused = new Map();
  addEventListener("focusin", ({ target }) => {
    const style = getComputedStyle(target);
    focused.set(target, style.outlineStyle !== "none" && parseFloat(style.outlineWidth) >= 1);
  });
  const scrolls = (each) => each.scrollWidth > each.clientWidth || each.scrollHeight > each.clientHeight;
  return controls().length + all(".scroll, dialog").filter(scrolls).length + 2;
}

const missedByTab = () =>
  controls().filter((each) => !focused.get(each)).map((each) => `${focused.has(each) ? "no outline" : "not reached"}: ${named(each)}`);
