// The token is kept for this tab only, and is sent in a header.

export class Unauthorized extends Error {}

export const hasToken = () => Boolean(sessionStorage.getItem("token"));
export const setToken = (token) => sessionStorage.setItem("token", token);

export function takeTokenFromURL() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    setToken(token);
    history.replaceState(null, "", location.pathname);
  }
}

// call passes reviver to JSON.parse.
export async function call(method, path, reviver) {
  // A header is bytes, and the token may be any UTF-8.
  const token = String.fromCharCode(...new TextEncoder().encode(sessionStorage.getItem("token")));
  const response = await fetch(`api/${path}`, { method, headers: { Authorization: `Bearer ${token}` }, signal: AbortSignal.timeout(15_000) });
  const text = await response.text();
  if (response.ok) return JSON.parse(text, reviver);
  const reason = response.headers.get("Content-Type") === "application/json" ? JSON.parse(text).error : text;
  throw response.status === 401 ? new Unauthorized(reason) : new Error(reason);
}
