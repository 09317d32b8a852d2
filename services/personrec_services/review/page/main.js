import { isAsking } from "./asking.js";
import { button, grids } from "./cards.js";
import { onCard, onView, tabs, verdicts } from "./commands.js";
import { h, inNextRow, redraw } from "./dom.js";
import { nudge } from "./drawing.js";
import { showProblem, tellNews } from "./news.js";
import { request } from "./server.js";
import { stage } from "./stage.js";
import { changes, complain, select, selected, start, state, turnPage } from "./state.js";
import { OTHERS, counted } from "./words.js";

const [header, main, toolbar] = ["header", "main", "#commands"].map((query) => document.querySelector(query));
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const NOTHING = {
  users: "This store has no users yet.",
  people: "Nobody has been found in this user's photos.",
  queue: "Nothing needs a look. Name somebody, and suggestions will come here.",
  photos: "This user has no photos.",
  photo: "This photo is no longer in the library.",
};
const isStage = () => ["queue", "photo"].includes(state.place.kind);
let scrolledTo;

function heading() {
  const { place, view } = state;
  const total = view.total ?? 0;
  const [title, detail] = {
    users: ["Choose a user"],
    people: ["People"],
    queue: ["Worth a look", `${counted(total, "question")}, the most useful first`],
    photos: ["All photos", "The newest first"],
    person: [place.key, counted(total, "photo")],
    group: ["Unnamed group", counted(total, "photo")],
    others: [OTHERS[place.key], counted(total, "person", "people")],
    photo: [place.key, counted(total, "person", "people")],
  }[place.kind];
  const page = view.pages > 1 && `Page ${view.page + 1}${view.more ? "" : ` of ${view.pages}`}`;
  return h(
    "div.heading",
    {},
    h("h1", {}, title),
    h("p.detail", {}, [detail, page].filter(Boolean).join(" · ")),
    h("div.row", {}, onView().map(button)),
  );
}

function content() {
  const { place, view } = state;
  if (view.isLoading) return [h("p.empty.loading", {}, "Loading…")];
  if (!view.cards.length && !view.photo) {
    return [heading(), h("p.empty", {}, NOTHING[place.kind] ?? "Nobody is left here.")];
  }
  return [heading(), isStage() ? stage() : grids()];
}

function render() {
  const stripLeft = main.querySelector(".strip")?.scrollLeft;
  redraw(header, () => [h("span.brand", {}, "personrec"), h("nav", {}, tabs().map(button))]);
  redraw(main, content);
  redraw(toolbar, () => [...(isStage() ? [] : verdicts()), ...onCard()].map(button));
  tellNews();
  const [current, strip] = [".card[aria-current=true]", ".strip"].map((query) => main.querySelector(query));
  if (strip) strip.scrollLeft = stripLeft;
  if (!isAsking()) current?.focus({ preventScroll: true });
  if (scrolledTo !== selected()?.id && current) {
    if (strip) strip.scrollLeft = current.offsetLeft - (strip.clientWidth - current.clientWidth) / 2;
    else current.scrollIntoView({ block: "nearest" });
  }
  scrolledTo = selected()?.id;
}

function move(dx, dy) {
  const { cards } = state.view;
  const index = cards.indexOf(selected());
  if (index < 0) return;
  const next = dx ? index + dx : inNextRow([...main.querySelectorAll(".card")], index, dy);
  if (cards[next]) select(cards[next]);
  else turnPage(dx, dx < 0);
}

addEventListener("keydown", (event) => {
  if (isAsking() || event.ctrlKey || event.metaKey || event.altKey) return;
  if (["Enter", " "].includes(event.key) && event.target.matches("button:not(.card)")) return;
  // Caps Lock must not turn "confirm" into "confirm all".
  const key = /^[a-z]$/i.test(event.key)
    ? event.key[event.shiftKey ? "toUpperCase" : "toLowerCase"]()
    : event.key;
  const command = [...verdicts(), ...onCard(), ...onView(), ...tabs()].find((each) => each.key === key);
  if (!command && !ARROWS[key]) return;
  event.preventDefault();
  if (command) event.repeat || command.run();
  else if (state.draft) nudge(...ARROWS[key], event.shiftKey);
  else move(...ARROWS[key]);
});

// An image cannot say why it failed, so the first failure in each place is asked for again.
function explainImage({ target }) {
  if (state.place.isExplained) return;
  state.place.isExplained = true;
  request("picture", new URL(target.src).searchParams).catch(
    (error) => error instanceof SyntaxError || complain(error),
  );
}

main.addEventListener("error", explainImage, true);
changes.addEventListener("change", render);
changes.addEventListener("problem", (event) => showProblem(event.detail));
start().catch(complain);
