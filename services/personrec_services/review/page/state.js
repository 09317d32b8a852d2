// Where the user is and what the server last said. Names and ids stay out of the address, the title and
// the history's state, all of which a browser writes to disk.

import { request } from "./server.js";

const IDLE_POLL_MS = 1000;
const BUSY_POLL_MS = 200;
const EMPTY = { cards: [], pending: {}, page: 0, pages: 1, isLoading: true };

export const state = {
  place: {},
  view: EMPTY,
  leftOut: new Set(),
  draft: null,
  hasUsers: false,
  offline: null,
};
export const changes = new EventTarget();
export const changed = () => changes.dispatchEvent(new Event("change"));
export const complain = (error) =>
  changes.dispatchEvent(new CustomEvent("problem", { detail: error.message }));
export const selected = () => state.view.cards.find((card) => card.id === state.place.at);

const places = new Map();
let turn = 0;
let timer;
const actedAt = [];
let undoneAt;

async function fetchView({ user, kind, key = "", page = 0 }) {
  if (kind !== "users") return request("view", { user, kind, key, page });
  const { user_ids, more } = await request("users", { page });
  const cards = user_ids.map((id) => ({ id, opens: { user: id, kind: "people" } }));
  return { cards, pending: {}, page, pages: page + 1 + more, more };
}

async function refresh() {
  const mine = ++turn;
  clearTimeout(timer);
  const { view = state.view, offline = null } = await fetchView(state.place).then(
    (view) => ({ view }),
    (error) => ({ offline: error.message }),
  );
  if (mine !== turn) return;
  if (state.place.kind !== "users") timer = setTimeout(refresh, view.busy ? BUSY_POLL_MS : IDLE_POLL_MS);
  if (offline === state.offline && JSON.stringify(view) === JSON.stringify(state.view)) return;
  const index = state.view.cards.indexOf(selected());
  Object.assign(state, { view, offline });
  if (view.cards.some((card) => card.id === undoneAt)) [state.place.at, undoneAt] = [undoneAt, undefined];
  if (!selected()) {
    const fallback =
      state.place.fromEnd && index < 0 ? -1 : Math.min(Math.max(index, 0), view.cards.length - 1);
    state.place.at = view.cards.at(fallback)?.id;
  }
  changed();
}

function arrive(place) {
  const view = { ...EMPTY, counts: place.user === state.place.user ? state.view.counts : undefined };
  undoneAt = undefined;
  Object.assign(state, { place, view, leftOut: new Set(), draft: null });
  changed();
  refresh();
}

function visit(place, how) {
  const key = crypto.randomUUID();
  places.set(key, place);
  history[how](key, "");
  arrive(place);
}

export const go = (place) => visit({ user: state.place.user, ...place }, "pushState");
export const back = () => history.back();

export function turnPage(step, fromEnd = false) {
  const page = state.view.page + step;
  if (page >= 0 && page < state.view.pages)
    visit({ ...state.place, page, at: undefined, fromEnd }, "replaceState");
}

export function select(card) {
  [state.place.at, undoneAt] = [card.id, undefined];
  changed();
}

/** The cards are marked at once, so that the next key press meets the next card. */
export function act(label, steps, cards = []) {
  const { cards: all, pending } = state.view;
  actedAt.push(cards[0]?.id);
  undoneAt = undefined;
  for (const card of cards) pending[card.id] = label;
  const index = all.indexOf(selected());
  const next = [...all.slice(index), ...all.slice(0, index)].find((card) => !pending[card.id]);
  if (next && state.place.kind !== "photo") state.place.at = next.id;
  changed();
  post("act", { label, steps });
}

export function undo() {
  undoneAt = actedAt.pop();
  post("undo", {});
}

function post(path, body) {
  request(path, { user: state.place.user }, body).catch(complain);
  refresh();
}

export const knownNames = () => request("names", { user: state.place.user }).catch(() => []);

export async function start() {
  changed();
  const { cards, more } = await fetchView({ kind: "users" });
  state.hasUsers = more || cards.length !== 1;
  const goHome = () => visit(state.hasUsers ? { kind: "users" } : { ...cards[0].opens }, "replaceState");
  addEventListener("popstate", ({ state: key }) => (places.has(key) ? arrive(places.get(key)) : goHome()));
  goHome();
}
