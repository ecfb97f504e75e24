// Fetches this page again and again, and copies in what has changed. It builds no markup from text.
"use strict";

const PAUSE_MS = 1000;
const PATIENCE_MS = 5000;
const ADDRESS = location.origin + location.pathname; // fetch refuses a URL that holds a password
const lost = document.getElementById("lost");
const decoded = document.getElementById("decoded");

let heardAt = Date.now(); // the wall clock, since it goes on while a phone sleeps
let title = document.title;
let failure = "";
let isSignedOut = false;
let latestDecoding = 0;

async function load(query = "") {
  let reply, text;
  try {
    reply = await fetch(ADDRESS + query, { signal: AbortSignal.timeout(PATIENCE_MS) });
    text = await reply.text();
  } catch (error) {
    throw new Error(error.name === "TypeError" ? "This page cannot reach its server." : "The server does not answer.");
  }
  isSignedOut = reply.status === 401;
  if (isSignedOut) throw new Error("The server no longer accepts your token. Reload to sign in.");
  const page = new DOMParser().parseFromString(text, "text/html");
  if (!page.getElementById("verdict")) throw new Error(`The answer was HTTP ${reply.status}, and not this page.`);
  return page;
}

// What has not changed is left alone, so a selection, the focus and an opened list all survive.
function mend(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old.nodeType !== Node.ELEMENT_NODE) return old.replaceWith(fresh);
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  freshes.forEach((child, index) => (olds[index] ? mend(olds[index], child) : old.append(child)));
  olds.slice(freshes.length).forEach((child) => child.remove());
}

function showContact() {
  const seconds = Math.round((Date.now() - heardAt) / 1000);
  const age = seconds < 120 ? `${seconds} s` : `${Math.round(seconds / 60)} min`;
  lost.hidden = !failure && seconds * 1000 <= PATIENCE_MS;
  lost.querySelector(".outlook").textContent = `These figures are ${age} old`;
  lost.querySelector(".cause").textContent = failure || "Waiting for the server.";
  document.body.style.setProperty("--banner", `${lost.offsetHeight + 8}px`); // a link's target stops below it
  document.title = lost.hidden ? title : `No contact for ${age} · ${lost.querySelector("bdi").textContent}`;
}

async function update() {
  try {
    const page = await load();
    for (const part of document.querySelectorAll("[data-live]")) mend(part, page.getElementById(part.id));
    [heardAt, title, failure] = [Date.now(), page.title, ""];
  } catch (error) {
    failure = error.message;
  }
  showContact();
  if (!isSignedOut) setTimeout(update, PAUSE_MS);
}

// A form's own request would swap the page for the browser's error page if the server were away.
document.querySelector("form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const query = `?${new URLSearchParams(new FormData(event.target))}`;
  const decoding = ++latestDecoding;
  const say = (text, className) => Object.assign(document.createElement("p"), { textContent: text, className });
  decoded.replaceChildren(say("Decoding…", "quiet"));
  const answer = await load(query).then(
    (page) => [...page.getElementById("decoded").childNodes],
    (error) => [say(error.message, "bad")],
  );
  if (decoding !== latestDecoding) return;
  decoded.replaceChildren(...answer);
  history.replaceState(null, "", query);
});

setTimeout(update, PAUSE_MS);
setInterval(showContact, PAUSE_MS);
document.addEventListener("visibilitychange", showContact);
