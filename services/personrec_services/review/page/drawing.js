// A box around somebody's head, drawn by pointer or by arrow keys, in fractions of the photo.

import { ask } from "./asking.js";
import { placed } from "./dom.js";
import { act, changed, knownNames, state } from "./state.js";

const STEP = 0.01;
const LEAST_DRAG_PX = 8;
const within = (value, low, high) => Math.min(Math.max(value, low), high);

function setDraft(box) {
  state.draft = box;
  changed();
}

export function startDrawing() {
  const { width, height } = state.view.photo;
  const [across, down] = [width, height].map((length) => (0.1 * Math.min(width, height)) / length);
  setDraft([0.5 - across, 0.5 - down, 0.5 + across, 0.5 + down]);
}

export function nudge(dx, dy, resize) {
  const [x1, y1, x2, y2] = state.draft;
  if (resize) {
    setDraft([x1, y1, within(x2 + dx * STEP, x1 + STEP, 1), within(y2 + dy * STEP, y1 + STEP, 1)]);
  } else {
    const [x, y] = [within(dx * STEP, -x1, 1 - x2), within(dy * STEP, -y1, 1 - y2)];
    setDraft([x1 + x, y1 + y, x2 + x, y2 + y]);
  }
}

async function finish() {
  const [box, photo_id] = [state.draft, state.place.key];
  const person_id = await ask("Who is in the box?", knownNames());
  setDraft(null);
  const data = { photo_id, box, part: "head", person_id };
  if (person_id) act(`Tagged ${person_id} in a new box`, [{ type: "person.tagged", data }]);
}

export const drawingCommands = () => [
  { key: "Enter", label: "Name them", isPrimary: true, run: finish },
  { key: "Escape", label: "Cancel", run: () => setDraft(null) },
];

/** A finger scrolls the page until drawing has been asked for. */
export function drag(down) {
  if (down.button || (down.pointerType === "touch" && !state.draft)) return;
  const { left, top, width, height } = down.currentTarget.getBoundingClientRect();
  const at = ({ clientX, clientY }) => [
    within((clientX - left) / width, 0, 1),
    within((clientY - top) / height, 0, 1),
  ];
  const dragging = new AbortController();
  const listen = (type, listener) => addEventListener(type, listener, { signal: dragging.signal });
  let hasMoved = false;
  listen("pointermove", (move) => {
    const [[xa, ya], [xb, yb]] = [at(down), at(move)];
    if (Math.min(Math.abs(xa - xb) * width, Math.abs(ya - yb) * height) < LEAST_DRAG_PX) return;
    const box = [Math.min(xa, xb), Math.min(ya, yb), Math.max(xa, xb), Math.max(ya, yb)];
    if (!hasMoved) setDraft(box);
    hasMoved = true;
    state.draft = box;
    placed(document.querySelector(".draft"), box);
  });
  listen("pointercancel", () => dragging.abort());
  listen("pointerup", () => {
    dragging.abort();
    if (hasMoved) finish();
  });
}
