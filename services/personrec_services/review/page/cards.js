// Grids of people, groups, crops, photos and users.

import { open } from "./commands.js";
import { h, image } from "./dom.js";
import { select, state } from "./state.js";
import { OTHERS, counted, nameOf, standingOf } from "./words.js";

const SECTIONS = { group: "Unnamed groups", others: "Everybody else" };
const KEY_NAMES = { " ": "Space", Enter: "↵", Escape: "Esc" };

export function button({ key, label, run, count, isPrimary, isCurrent, isUser }) {
  const keyName = KEY_NAMES[key] ?? (key === key.toLowerCase() ? key.toUpperCase() : `⇧${key}`);
  return h(
    `button.${isPrimary ? "primary" : ""}.${isUser ? "user" : ""}`,
    { onclick: run, ariaCurrent: isCurrent ? "page" : null },
    h("span.label", {}, label),
    count !== undefined && h("span.count", {}, count.toLocaleString("en")),
    h("kbd", { ariaHidden: true }, keyName),
  );
}

function caption({ opens, count, tagged, names, image }) {
  if (opens.user) return [opens.user];
  if (opens.kind === "photo") {
    const unnamed = count > names.length && `${count - names.length} unknown`;
    return [[...names, unnamed].filter(Boolean).join(", ") || (image ? "Nobody" : "Not read"), opens.key];
  }
  if (opens.kind === "others") return [OTHERS[opens.key], counted(count, "person", "people")];
  if (opens.kind === "group") return ["Who is this?", counted(count, "photo")];
  return [opens.key, counted(count, "photo") + (count > tagged ? ` · ${count - tagged} to confirm` : "")];
}

export function card(shown) {
  const { place, view, leftOut } = state;
  const [isSelected, pending] = [shown.id === place.at, view.pending[shown.id]];
  const [title, detail] = shown.opens ? caption(shown) : [nameOf(shown), standingOf(shown)];
  const isPlain = ["group", "others"].includes(place.kind) && !shown.guess;
  const opens = shown.opens || (isSelected && place.kind !== "photo");
  return h(
    `button.card.${shown.status ?? "tile"}.${pending || leftOut.has(shown.id) ? "faded" : ""}`,
    {
      tabIndex: isSelected ? 0 : -1,
      ariaCurrent: isSelected,
      ariaLabel: isPlain ? title : null,
      onclick: () => {
        select(shown);
        if (opens) open(shown);
      },
    },
    place.kind !== "users" && h("span.picture", {}, shown.image ? image(shown.image) : "Cannot be read"),
    (pending || leftOut.has(shown.id)) && h("span.badge", {}, pending ?? "Left out"),
    !isPlain && h("span.caption", {}, h("bdi.name", { title }, title), h("span.detail", {}, detail)),
  );
}

export function grids() {
  const sections = Map.groupBy(state.view.cards, (shown) => SECTIONS[shown.opens?.kind]);
  return [...sections].flatMap(([title, cards]) => [
    title && h("h2", {}, title),
    h(`div.grid.of-${state.place.kind}`, {}, cards.map(card)),
  ]);
}
