export const counted = (count, one, many = `${one}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

// Only a tag is certain.
export const percent = (chance) => `${Math.min(Math.floor(chance * 100), 99)}%`;

export const OTHERS = { unknown: "Not recognised", ignored: "Ignored" };

export function nameOf(card) {
  if (card.status === "ignored") return "Ignored";
  return card.person_id ?? (card.guess ? `${card.guess}?` : "Unknown");
}

export function standingOf(card) {
  if (card.guess) return percent(card.confidence);
  return card.status === "tagged" ? "✓" : "";
}
