// One photo with its boxes, beside the selected person and the reason for their name.

import { button, card } from "./cards.js";
import { openPhoto, verdicts } from "./commands.js";
import { h, image, placed } from "./dom.js";
import { drag } from "./drawing.js";
import { go, select, selected, state } from "./state.js";
import { nameOf, percent, standingOf } from "./words.js";

const STANDINGS = {
  tagged: "Tagged by the user",
  ignored: "Left out of recognition",
  unknown: "Not recognised",
};

function frame(photo, size, ...boxes) {
  const element = h("span.frame", {}, image(photo[size]), ...boxes);
  element.style.setProperty("--ratio", photo.width / photo.height);
  return element;
}

function boxes(shown) {
  const isSelected = shown.id === state.place.at;
  const label = state.view.pending[shown.id] ?? `${nameOf(shown)} ${standingOf(shown)}`;
  const properties = { onclick: () => select(shown), ariaCurrent: isSelected };
  return [
    isSelected && placed(h(`span.box.body.${shown.status}`), shown.box),
    placed(h(`span.box.head.${shown.status}`, properties, h("bdi", {}, label)), shown.head_box),
  ];
}

function largePhoto() {
  const { view, draft } = state;
  const photo = view.photo ?? selected().photo;
  if (photo.problem) return h("p.empty", {}, photo.problem);
  const everybody = view.photo ? view.cards : [selected()];
  const drawn = view.drawn
    .filter((each) => each.photo_id === photo.photo_id)
    .map(({ box, person_id }) => placed(h("span.box.drawn", {}, h("bdi", {}, `${person_id}…`)), box));
  const drafted = draft && placed(h("span.box.draft"), draft);
  const element = frame(photo, "large", everybody.flatMap(boxes), drawn, drafted);
  if (view.photo) element.onpointerdown = drag;
  return h(`div.canvas.${view.photo ? "drawable" : ""}.${draft ? "drawing" : ""}`, {}, element);
}

function witness({ witness: other, reason }) {
  return h(
    "section.reason",
    {},
    h("p", {}, `${reason}.`),
    h(
      "button.witness",
      { onclick: () => openPhoto(other), ariaLabel: "Open the witness photo" },
      h("span.picture", {}, image(other.image)),
      frame(other.photo, "small", placed(h(`span.box.head.${other.status}`), other.head_box)),
    ),
    h("p.detail", {}, other.person_id && `${other.person_id} is ${other.status} there.`),
  );
}

function panel(shown) {
  const pending = state.view.pending[shown.id];
  const rivals = shown.alternatives.filter(
    (each) => each.person_id !== shown.guess && each.confidence >= 0.01,
  );
  const how = shown.status === "suggested" ? "Suggested" : "Too unsure to suggest";
  const seeGroup = () => go({ kind: "group", key: shown.group_id, at: shown.id });
  return [
    h(
      "div.who",
      {},
      h("span.picture", {}, image(shown.image)),
      h(
        "div",
        {},
        h("h2", {}, shown.guess ? ["Is this ", h("bdi", {}, shown.guess), "?"] : nameOf(shown)),
        h("p.detail", {}, shown.guess ? `${how} · ${percent(shown.confidence)}` : STANDINGS[shown.status]),
        shown.guess && h("meter", { value: shown.confidence, ariaLabel: "Confidence" }),
      ),
    ),
    h("div.verdicts", {}, pending ? h("p.detail", {}, `${pending}…`) : verdicts().map(button)),
    shown.witness && witness(shown),
    rivals.length &&
      h(
        "p.detail",
        {},
        `Or ${rivals.map((each) => `${each.person_id} (${percent(each.confidence)})`).join(", ")}.`,
      ),
    shown.group_id && h("button", { onclick: seeGroup }, "See their unnamed group"),
  ];
}

export function stage() {
  const { view, draft } = state;
  const advice = draft
    ? "Put the box around a head. Drag on the photo, or move it with the arrow keys and resize it with Shift."
    : "Nobody was found. If somebody is there, drag a box around their head.";
  return h(
    "div.stage",
    {},
    largePhoto(),
    !view.photo?.problem && h("aside", {}, selected() && !draft ? panel(selected()) : h("p", {}, advice)),
    h("div.strip", {}, view.cards.map(card)),
  );
}
