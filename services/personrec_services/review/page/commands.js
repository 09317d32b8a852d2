// What can be done here and now. Each command is both a button and a key.

import { ask } from "./asking.js";
import { drawingCommands, startDrawing } from "./drawing.js";
import { act, back, changed, go, knownNames, selected, state, turnPage, undo } from "./state.js";
import { counted } from "./words.js";

const about = (card, type, more) => ({
  type,
  data: { photo_id: card.photo.photo_id, instance_id: card.id, ...more },
});
const tag = (card, person_id) => about(card, "person.tagged", { person_id });
export const openPhoto = (card) => go({ kind: "photo", key: card.photo.photo_id, at: card.id });
export const open = (card) => (card.opens ? go(card.opens) : openPhoto(card));

/** On the selected instance. */
export function verdicts() {
  const card = selected();
  if (!card?.status || state.view.pending[card.id] || state.draft) return [];
  const say = (label, step) => act(label, [step], [card]);
  if (card.status === "ignored") {
    return [{ key: "i", label: "Restore", run: () => say("Restored", about(card, "instance.restored")) }];
  }
  const isTagged = card.status === "tagged";
  const name = isTagged ? card.person_id : card.guess;
  const rename = async () => {
    const chosen = await ask("Who is this?", knownNames());
    if (chosen) say(`Tagged ${chosen}`, tag(card, chosen));
  };
  return [
    card.guess && {
      key: "y",
      label: "Confirm",
      isPrimary: true,
      run: () => say(`Tagged ${name}`, tag(card, name)),
    },
    name && {
      key: "n",
      label: "Reject",
      run: () => say(`Not ${name}`, about(card, "suggestion.rejected", { person_id: name })),
    },
    { key: "t", label: name ? "Somebody else" : "Name", run: rename },
    isTagged && {
      key: "u",
      label: "Untag",
      run: () => say(`Untagged ${name}`, about(card, "person.untagged")),
    },
    { key: "i", label: "Ignore", run: () => say("Ignored", about(card, "instance.ignored")) },
  ].filter(Boolean);
}

/** On the cards of this page, apart from those left out. */
function onMany() {
  const { place, view, leftOut } = state;
  const cards = view.cards.filter((card) => !view.pending[card.id] && !leftOut.has(card.id));
  const suggested = cards.filter((card) => card.status === "suggested");
  const nameGroup = async () => {
    const person_id = await ask(`Who is in ${counted(cards.length, "photo")} here?`, knownNames());
    if (!person_id) return;
    const data = { group_id: place.key, person_id, instance_ids: cards.map((card) => card.id) };
    act(`Tagged ${person_id} in ${counted(cards.length, "photo")}`, [{ type: "group.named", data }], cards);
    back();
  };
  const ignoreAll = () =>
    act(
      `Ignored ${cards.length}`,
      cards.map((card) => about(card, "instance.ignored")),
      cards,
    );
  const confirmAll = () =>
    act(
      `Tagged ${place.key} in ${counted(suggested.length, "photo")}`,
      suggested.map((card) => tag(card, place.key)),
      suggested,
    );
  if (place.kind === "group" && cards.length) {
    return [
      { key: "g", label: "Name group", isPrimary: true, run: nameGroup },
      { key: "I", label: `Ignore all ${cards.length}`, run: ignoreAll },
    ];
  }
  const label = `Confirm all ${suggested.length}`;
  return [place.kind === "person" && suggested.length && { key: "Y", label, run: confirmAll }];
}

function merging(person_id) {
  const run = async () => {
    const others = knownNames().then((names) => names.filter((name) => name !== person_id));
    const into = await ask(
      `Merge ${person_id} into`,
      others,
      "Choose the name that stays, or give a new one.",
    );
    if (!into || into === person_id) return;
    act(`Merged ${person_id} into ${into}`, [{ type: "person.merged", data: { person_id, into } }]);
    if (state.place.kind === "person") back();
  };
  return { key: "m", label: "Merge or rename", run };
}

async function findUser() {
  const user = await ask("Which user's id?");
  if (user) go({ user, kind: "people" });
}

export function tabs() {
  const { place, view, hasUsers } = state;
  if (!place.user || place.kind === "users") return [];
  const tab = (kind, label, key) => ({
    key,
    label,
    count: view.counts?.[kind],
    isCurrent: place.kind === kind,
    run: () => go({ kind }),
  });
  return [
    tab("people", "People", "p"),
    tab("queue", "Queue", "q"),
    tab("photos", "All photos", "a"),
    hasUsers && { key: "s", label: place.user, isUser: true, run: () => go({ kind: "users" }) },
  ].filter(Boolean);
}

/** On the whole list or photo. */
export function onView() {
  const { place, view, draft } = state;
  if (draft) return [];
  const isTop = [undefined, "users", "people", "queue", "photos"].includes(place.kind);
  return [
    ...onMany(),
    place.kind === "person" && view.cards.length && merging(place.key),
    view.photo && !view.photo.problem && { key: "b", label: "Draw a box", run: startDrawing },
    place.kind === "users" && { key: "/", label: "Enter an id", run: findUser },
    view.page > 0 && { key: "[", label: "Previous", run: () => turnPage(-1) },
    view.page + 1 < view.pages && { key: "]", label: "Next", run: () => turnPage(1) },
    !isTop && { key: "Escape", label: "Back", run: back },
  ].filter(Boolean);
}

/** On the selected card, apart from the verdicts. */
export function onCard() {
  const { place, draft, leftOut } = state;
  if (draft) return drawingCommands();
  const card = selected();
  const toggle = () => {
    if (!leftOut.delete(card.id)) leftOut.add(card.id);
    changed();
  };
  const isOneOfMany = card && (place.kind === "group" || (place.kind === "person" && card.guess));
  return [
    card &&
      place.kind !== "photo" && { key: "Enter", label: card.opens ? "Open" : "Photo", run: () => open(card) },
    card?.witness && { key: "w", label: "Witness", run: () => openPhoto(card.witness) },
    card?.opens?.kind === "person" && merging(card.opens.key),
    isOneOfMany && { key: " ", label: leftOut.has(card.id) ? "Include" : "Leave out", run: toggle },
    place.user && place.kind !== "users" && { key: "z", label: "Undo", run: undo },
  ].filter(Boolean);
}
