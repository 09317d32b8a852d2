const dialog = document.querySelector("dialog");
const [question, answer, choices, note] = ["question", "answer", "choices", "note"].map((id) =>
  document.getElementById(id),
);
document.getElementById("cancel").onclick = () => dialog.close();

export const isAsking = () => dialog.open;

/** The text entered, or null. `names` may come later, so that no keystroke is lost waiting for them. */
export function ask(text, names = Promise.resolve([]), explanation = "") {
  question.textContent = text;
  note.textContent = explanation;
  dialog.showModal();
  names.then((all) => dialog.open && choices.replaceChildren(...all.map((name) => new Option(name, name))));
  return new Promise((resolve) => {
    const finish = (entered) => {
      dialog.onclose = null;
      answer.value = question.textContent = note.textContent = "";
      choices.replaceChildren();
      resolve(entered);
    };
    answer.form.onsubmit = () => finish(answer.value.trim() || null);
    dialog.onclose = () => dialog.open || finish(null);
  });
}
