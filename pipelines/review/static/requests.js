// It names this window in its claims, and outlives a reload.
sessionStorage.window ??= crypto.getRandomValues(new Uint32Array(4)).join("");

/** The server's answer. A refusal is thrown with the server's own words and its status. */
export async function ask(path, options = {}) {
  const headers = { "X-Window": sessionStorage.window, ...options.headers };
  const silence = new Error("deepsift review does not answer. If you have been signed out, reload the page.");
  const response = await fetch(path, { ...options, headers }).catch((error) => {
    throw error.name === "AbortError" ? error : silence;
  });
  if (response.ok) return response;
  if (!response.headers.get("Content-Type")?.startsWith("text/plain")) throw silence; // a proxy's own page
  throw Object.assign(new Error(await response.text()), { status: response.status });
}

/** It goes on if the window is closed. */
export function post(path, body = {}) {
  return ask(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body), keepalive: true });
}

export const json = async (answer) => (await answer).json();
export const pathOf = (key) => `/items/${encodeURIComponent(key)}`;
