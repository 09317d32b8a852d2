// The line that tells what was just done, and how long it can be undone.

import { button } from "./cards.js";
import { h } from "./dom.js";
import { state, undo } from "./state.js";

const [SHOWN_MS, PROBLEM_SHOWN_MS] = [5000, 12000];
const NOT_APPLIED =
  "It has not reached the store yet. With Kafka, check that serve runs on this store and topic.";
const line = document.getElementById("news");
const told = {};
let timer;

function show(kind, forMs, ...children) {
  clearTimeout(timer);
  line.className = kind;
  line.replaceChildren(...children.filter(Boolean));
  if (forMs) timer = setTimeout(() => line.replaceChildren(), forMs);
}

export const showProblem = (sentence) => show("problem", PROBLEM_SHOWN_MS, sentence);

function showAction({ label, hold_s, can_undo, is_final }) {
  const countdown = hold_s && h("span.countdown");
  if (countdown) countdown.style.animationDuration = `${hold_s}s`;
  const note =
    (hold_s || is_final) && h("span.detail", {}, hold_s ? `Held for ${hold_s} s, then final` : "Final");
  const undoing = can_undo && button({ key: "z", label: "Undo", run: undo });
  show("", hold_s ? null : SHOWN_MS, h("bdi", {}, label), note, undoing, countdown);
}

function isNews(topic, value) {
  const before = told[topic];
  told[topic] = value;
  return value !== before;
}

export function tellNews() {
  const { view, offline } = state;
  if (isNews("offline", offline)) offline ? show("problem", null, offline) : line.replaceChildren();
  if (view.isLoading) return;
  const { last, trouble } = view;
  if (isNews("last", `${last?.id} ${last?.hold_s}`)) last ? showAction(last) : line.replaceChildren();
  if (isNews("trouble", `${trouble?.id} ${trouble?.problem}`) && trouble)
    showProblem(`${trouble.label}: ${trouble.problem ?? NOT_APPLIED}`);
}
