// The HTTP API. The token is kept in localStorage, which no other port or site can read.
const RETRY_INTERVAL_MS = 1000, DEFAULT_TIMEOUT_MS = 30_000;
let storageKey, token;

/** An error response. Any other exception from callApi means that the daemon is unreachable. */
export class ApiError extends Error {}

/** Moves a link's token from the address bar into storage. Returns whether there is a token. */
export function loadToken(key) {
  const url = new URL(location);
  storageKey = key;
  if (url.searchParams.has("token")) localStorage.setItem(key, url.searchParams.get("token").trim());
  url.searchParams.delete("token");
  history.replaceState(null, "", url);
  token = localStorage.getItem(key) ?? "";
  return Boolean(token);
}

export function signOut() {
  const url = new URL(location);
  localStorage.removeItem(storageKey);
  url.searchParams.set("token", "");
  location.replace(url);
}

/** Resolves to parsed JSON, to a Blob for any other media type, or to null for no content. */
export async function callApi(method, path, { query = {}, body, timeout = DEFAULT_TIMEOUT_MS } = {}) {
  const parameters = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null));
  const response = await fetch(`/api/v1/${path}${parameters.size ? "?" : ""}${parameters}`, {
    method,
    headers: { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}` },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(timeout),
  });
  if ([401, 429].includes(response.status)) signOut();
  if (!response.ok) throw new ApiError((await response.json()).error);
  if (response.status === 204) return null;
  return response.headers.get("Content-Type") === "application/json" ? response.json() : response.blob();
}

/** Calls `update` while the page is visible, one call at a time, until `signal` aborts. */
export async function startPolling(update, intervalMs, { signal, onError }) {
  while (!signal?.aborted) {
    let delay = intervalMs;
    try {
      if (!document.hidden) await update();
    } catch (error) {
      delay = RETRY_INTERVAL_MS;
      onError?.(error);
    }
    await new Promise(resolve => setTimeout(resolve, delay));
  }
}
