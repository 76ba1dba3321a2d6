// @ts-check
// The live parts of the dashboard. All markup comes from the gateway's templates.

/** How long a new card takes no press, in case a finger was already on its way there. */
const armingTime = 800;
const typingPause = 200;
const pollPause = 1000;
const pollTimeout = 10000;
const retryPause = 3000;

/** @param {number} ms */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @param {string} id @param {string} text */
function say(id, text) {
  const element = document.getElementById(id);
  if (element) element.textContent = text;
}

/**
 * Fetches a page and returns one of its elements, if it has it.
 * @param {string} id @param {string} url @param {RequestInit} [options]
 */
async function fetchPart(id, url, options) {
  const response = await fetch(url, options);
  if (response.url.startsWith(`${location.origin}/signin`)) location.reload(); // the session has ended
  const part = new DOMParser().parseFromString(await response.text(), "text/html").getElementById(id);
  if (part) showTimes(part);
  return part;
}

/** @param {ParentNode} root */
function showTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    if ("countdown" in time.dataset) {
      const left = Math.max(0, Math.round((date.getTime() - Date.now()) / 1000));
      time.textContent = left > 90 ? `in ${Math.round(left / 60)} min` : `in ${left} s`;
    } else if (!time.title) {
      time.title = time.dateTime;
      time.textContent = date.toLocaleString(undefined, {
        year: date.getFullYear() === new Date().getFullYear() ? undefined : "numeric",
        month: "short", day: "numeric", hour: "numeric", minute: "2-digit",
        second: "seconds" in time.dataset ? "2-digit" : undefined,
      });
    }
  }
}

/**
 * Shows a card's new state in its old place and size, so that no other card moves.
 * @param {HTMLElement} card @param {HTMLElement | null} fresh
 */
function settle(card, fresh) {
  const current = document.getElementById(card.id) ?? card;
  if (!fresh) {
    fresh = /** @type {HTMLElement} */ (current.cloneNode(true));
    fresh.dataset.state = fresh.dataset.version = "gone";
    const withdrawn = fresh.querySelector("template")?.content;
    if (withdrawn) fresh.querySelector("footer")?.replaceWith(withdrawn);
  }
  const focused = current.contains(document.activeElement);
  if (fresh.dataset.state !== "pending") {
    fresh.style.height = `${current.getBoundingClientRect().height}px`;
    fresh.classList.add("settled");
    const refusal = current.classList.contains("settled") && current.querySelector("[role=alert]");
    if (refusal && !fresh.querySelector("[role=alert]")) fresh.querySelector("footer")?.prepend(refusal);
  }
  const [typed, reason] = [current, fresh].map((each) => each.querySelector("input[name=reason]"));
  if (typed instanceof HTMLInputElement && reason instanceof HTMLInputElement && typed.value) {
    reason.value = typed.value;
    reason.closest("details")?.toggleAttribute("open", true);
  }
  current.replaceWith(fresh);
  if (fresh.dataset.state !== "pending") fresh.scrollTop = fresh.scrollHeight; // the outcome is at the end
  if (focused) fresh.focus({ preventScroll: true });
}

/** @param {HTMLElement} card takes no press for a moment */
function arm(card) {
  const buttons = card.querySelector("footer");
  buttons?.toggleAttribute("inert", true);
  setTimeout(() => buttons?.removeAttribute("inert"), armingTime);
}

/** @param {string[][]} cards the id, state and version of each, oldest first */
async function showCards(cards) {
  /** @param {string} id */
  const fetchCard = (id) => fetchPart(`card-${id}`, `/approvals/${id}`);
  const versions = new Map(cards.map(([id, , version]) => [id, version]));
  const waiting = cards.filter(([, state]) => state === "pending").map(([id]) => id);
  say("waiting", waiting.length ? String(waiting.length) : "");
  document.title = document.title.replace(/^(\(\d+\) )?/, waiting.length ? `(${waiting.length}) ` : "");

  for (const card of document.querySelectorAll("article")) {
    const { card: id = "", version } = card.dataset;
    if (version === (versions.get(id) ?? "gone")) continue;
    const fresh = versions.has(id) ? await fetchCard(id) : null;
    if (fresh || !versions.has(id)) settle(card, fresh);
    if (fresh?.dataset.state === "pending") document.querySelectorAll("article").forEach(arm); // a note came or went, which moves buttons
  }
  const inbox = document.getElementById("inbox");
  for (const id of waiting) {
    const card = inbox && !document.getElementById(`card-${id}`) && (await fetchCard(id));
    if (!card) continue;
    arm(card);
    inbox.append(card); // only ever at the end
    say("arrivals", `New call: ${card.querySelector("h2")?.textContent}`);
  }
}

/** @param {HTMLElement} light shows whether the page is current */
async function followCards(light) {
  for (;;) {
    let live = true;
    try {
      const response = await fetch("/approvals/live", { signal: AbortSignal.timeout(pollTimeout) });
      if (response.redirected || response.status === 403) location.reload(); // the session or the role has ended
      if (response.redirected || !response.ok) throw new Error(response.statusText);
      await showCards((await response.text()).split("\n").map((line) => line.split(" ")));
    } catch {
      live = false;
    }
    const text = live ? "Live" : "Reconnecting";
    if (light.textContent !== text) light.textContent = text; // or a screen reader would repeat it
    light.classList.toggle("bad", !live);
    await sleep(live ? pollPause : retryPause);
  }
}

/** @param {HTMLFormElement} form @param {HTMLElement} card @param {HTMLElement | null} button */
async function answerCard(form, card, button) {
  const body = new URLSearchParams([...new FormData(form, button)].map(([name, value]) => [name, String(value)]));
  const fresh = await fetchPart(card.id, form.action, { method: "POST", body }).catch(() => null);
  if (!fresh) location.assign(form.action); // its own page says what is wrong
  else settle(card, fresh);
}

/** @param {HTMLFormElement} form */
function searchAsTyped(form) {
  let latest = new AbortController();
  form.addEventListener("input", async () => {
    latest.abort();
    const { signal } = (latest = new AbortController());
    await sleep(typingPause);
    const url = `/marketplace?${new URLSearchParams({ q: form.q.value })}`;
    const results = await fetchPart("results", url, { signal }).catch(() => null);
    if (!results || signal.aborted) return;
    document.getElementById("results")?.replaceWith(results);
    history.replaceState(null, "", url);
    say("found", results.querySelector("h2")?.textContent ?? "");
  });
}

/** @param {HTMLFormElement} form shows how the sign-in ended, once it is sent */
async function awaitSignIn(form) {
  form.querySelector(".live")?.append("Waiting for the sign-in. This page notices by itself.");
  for (;;) {
    // Only a tab in view waits for its answer, since a browser has six connections for all tabs.
    const params = { ticket: form.ticket.value, wait: !document.hidden };
    const request = {
      method: "POST",
      headers: { "Content-Type": "application/json", "X-CSRF-Token": form.csrf.value },
      body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "mcp.remote_progress", params }),
    };
    const answer = await fetch("/rpc", request).then((response) => response.json()).catch(() => null);
    if (!answer) await sleep(retryPause);
    else if (answer.result?.status !== "pending") break;
    else await sleep(pollPause);
  }
  if (!document.querySelector("[aria-busy]")) form.requestSubmit(); // unless a pasted address is on its way
}

/** @param {Element} text */
function offerCopy(text) {
  const button = Object.assign(document.createElement("button"), { type: "button", className: "small", textContent: "Copy" });
  button.onclick = () => navigator.clipboard.writeText(text.textContent ?? "").then(() => (button.textContent = "Copied"));
  text.after(button);
}

// A form is sent once, and shows that it is under way.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
  const card = form.closest("[data-card]");
  if (form.ariaBusy || card) event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  if (card instanceof HTMLElement) answerCard(form, card, event.submitter);
});
addEventListener("pageshow", () => document.querySelectorAll("form").forEach((form) => (form.ariaBusy = null)));

showTimes(document);
if (navigator.clipboard) document.querySelectorAll("[data-copy]").forEach(offerCopy);
for (const current of document.querySelectorAll("nav > [aria-current=page]")) {
  const bar = current.parentElement;
  bar?.scrollTo({ left: current.getBoundingClientRect().left - bar.clientWidth / 3 });
}
document.querySelector("input[name=zone][type=hidden]")?.setAttribute("value", Intl.DateTimeFormat().resolvedOptions().timeZone);

const light = document.getElementById("live");
if (light) {
  followCards(light);
  setInterval(showTimes, 1000, document);
}
const search = document.forms.namedItem("search");
if (search) searchAsTyped(search);
const progress = document.forms.namedItem("progress");
if (progress) awaitSignIn(progress);
if (document.querySelector("#verification a")) {
  const verified = await fetchPart("verification", "/audit/verify");
  if (verified) document.getElementById("verification")?.replaceChildren(...verified.children);
}

export {};
