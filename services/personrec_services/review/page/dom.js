// Elements are built, never parsed, so a name or an id can only be text.

export function h(tag, properties, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = Object.assign(document.createElement(name), properties);
  element.classList.add(...classes.filter(Boolean));
  element.append(...children.flat().filter(Boolean));
  return element;
}

let spareImages = [];

/** The browser may cache nothing, so images that stay on screen are carried over rather than fetched again. */
export function redraw(parent, build) {
  spareImages = [...parent.querySelectorAll("img")];
  parent.replaceChildren(...build().flat().filter(Boolean));
  spareImages = [];
}

export function image(address) {
  const index = spareImages.findIndex((spare) => spare.getAttribute("src") === address);
  if (index >= 0) return spareImages.splice(index, 1)[0];
  const onerror = ({ target }) => (target.alt = "Cannot be read");
  return h("img", { alt: "", loading: "lazy", draggable: false, onerror, src: address });
}

export function placed(element, [x1, y1, x2, y2]) {
  element.style.inset = [y1, 1 - x2, 1 - y2, x1].map((share) => `${share * 100}%`).join(" ");
  return element;
}

/** The index of the element below (1) or above (-1) another in a wrapped grid. */
export function inNextRow(elements, index, direction) {
  const boxes = elements.map((element) => element.getBoundingClientRect());
  const from = boxes[index];
  const distance = ({ top, left }) =>
    (top - from.top) * direction > 1 ? Math.abs(top - from.top) * 1e4 + Math.abs(left - from.left) : Infinity;
  return boxes.reduce((best, box, each) => (distance(box) < distance(boxes[best]) ? each : best), index);
}
