// Requests go one at a time, so actions keep their order and a view includes every action before it.

let last = Promise.resolve();

export function request(path, query, body) {
  const answer = last.then(() => send(`api/${path}?${new URLSearchParams(query)}`, body));
  last = answer.catch(() => {});
  return answer;
}

async function send(address, body) {
  const post = {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const response = await fetch(address, { priority: "high", ...(body && post) }).catch(() => null);
  if (!response || response.status === 403) {
    throw new Error("The review command has stopped. Run it again, and open its new address.");
  }
  if (response.ok) return response.json();
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(typeof detail === "string" ? detail : `The request failed with status ${response.status}.`);
}
