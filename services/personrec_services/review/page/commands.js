// What can be done here and now. Each command is both a button and a key.

import { ask } from "./asking.js";
import { drawingCommands, startDrawing } from "./drawing.js";
import { act, back, changed, go, knownNames, selected, state, turnPage, undo } from "./state.js";
import { counted } from "./words.js";

const about = (card, type, more) => ({ type, data: { photo_id: card.photo.photo_id, instance_id: card.id, ...more } });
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
    card.guess && { key: "y", label: "Confirm", isPrimary: true, run: () => say(`Tagged ${name}`, tag(card, name)) },
    name && {
      key: "n",
      label: "Reject",
      run: () => say(`Not ${name}`, about(card, "suggestion.rejected", { person_id: name })),
    },
    { key: "t", label: name ? "Somebody else" : "Name", run: rename },
    isTagged && { key: "u", label: "Untag", run: () => say(`Untagged ${name}`, about(card, "person.untagged")) },
    { key: "i", label: "Ignore", run: () => say("Ignored", about(card, "instance.ignored")) },
  ].filter(Boolean);
}

/** On the cards of this page, apart from those left out. */
function onMany() {
  const { place, view, leftOut } = state;
  const cards = view.cards.filter((card) => !view.pending[card.id] && !leftOut.has(card.id));
  const suggested = cards.filter((card) => card.status === "suggested");
  const toggle = selected() && {
    key: " ",
    label: leftOut.has(place.at) ? "Include" : "Leave out",
    run: () => (leftOut.delete(place.at) || leftOut.add(place.at), changed()),
  };
  const nameGroup = async () => {
    const person_id = await ask(`Who is in ${counted(cards.length, "photo")} here?`, knownNames());
    if (!person_id) return;
    const data = { group_id: place.key, person_id, instance_ids: cards.map((card) => card.id) };
    act(`Tagged ${person_id} in ${counted(cards.length, "photo")}`, [{ type: "group.named", data }], cards);
    back();
  };
  const ignoreAll = () =>
    act(`Ignored ${cards.length}`, cards.map((card) => about(card, "instance.ignored")), cards);
  const confirmAll = () =>
    act(
      `Tagged ${place.key} in ${counted(suggested.length, "photo")}`,
      suggested.map((card) => tag(card, place.key)),
      suggested,
    );
  if (place.kind === "group") {
    return [
      cards.length && { key: "g", label: "Name group", isPrimary: true, run: nameGroup },
      cards.length && { key: "I", label: `Ignore all ${cards.length}`, run: ignoreAll },
      toggle,
    ];
  }
  const hasSuggestions = place.kind === "person" && view.cards.some((card) => card.status === "suggested");
  if (!hasSuggestions) return [];
  return [suggested.length && { key: "Y", label: `Confirm all ${suggested.length}`, run: confirmAll }, toggle];
}

function merging() {
  const { place, view } = state;
  const { kind, key } = place.kind === "people" ? (selected()?.opens ?? {}) : place;
  const run = async () => {
    const others = knownNames().then((names) => names.filter((name) => name !== key));
    const into = await ask(`Merge ${key} into`, others, "Choose the name that stays. A new name renames them.");
    if (!into || into === key) return;
    act(`Merged ${key} into ${into}`, [{ type: "person.merged", data: { person_id: key, into } }]);
    if (place.kind === "person") back();
  };
  return kind === "person" && view.cards.length && { key: "m", label: "Merge or rename", run };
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
    tab("people", "People", "1"),
    tab("queue", "Queue", "2"),
    tab("photos", "Photos", "3"),
    hasUsers && { key: "0", label: place.user, isUser: true, run: () => go({ kind: "users" }) },
  ].filter(Boolean);
}

/** Everything but the verdicts and the tabs. */
export function others() {
  const { place, view, draft } = state;
  if (draft) return drawingCommands();
  const card = selected();
  const isTop = [undefined, "users", "people", "queue", "photos"].includes(place.kind);
  return [
    ...onMany(),
    merging(),
    view.photo && !view.photo.problem && { key: "b", label: "Draw a box", run: startDrawing },
    card && place.kind !== "photo" && { key: "Enter", label: card.opens ? "Open" : "Photo", run: () => open(card) },
    card?.witness && { key: "w", label: "Witness", run: () => openPhoto(card.witness) },
    view.page > 0 && { key: "[", label: "Previous page", run: () => turnPage(-1) },
    view.page + 1 < view.pages && { key: "]", label: "Next page", run: () => turnPage(1) },
    place.kind === "users" && { key: "/", label: "Enter an id", run: findUser },
    place.user && place.kind !== "users" && { key: "z", label: "Undo", run: undo },
    !isTop && { key: "Escape", label: "Back", run: back },
  ].filter(Boolean);
}
