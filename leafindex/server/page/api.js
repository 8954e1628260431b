// Calls to the server. Paths are relative, so the page also works under a proxy's prefix.

const KEY = "leafindex key";

export function keepKey(key) {
  if (key) localStorage.setItem(KEY, key);
  else localStorage.removeItem(KEY);
}

export const hasKey = () => localStorage.getItem(KEY) !== null;

export async function call(method, path, { query = {}, body } = {}) {
  const url = new URL(`v1/${path}`, document.baseURI);
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values ?? []].flat()) url.searchParams.append(name, value);
  }
  const headers = hasKey() ? { Authorization: `Bearer ${localStorage.getItem(KEY)}` } : {};
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const response = await fetch(url, { method, headers, body }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  const { status } = response;
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) {
    throw Object.assign(new Error(answer.detail ?? `The server answered ${status}.`), { status });
  }
  if (method !== "GET" && path.startsWith("images")) dispatchEvent(new Event("indexchange"));
  return { ...answer, status };
}

export function upload(files, fields = {}) {
  const body = new FormData();
  for (const file of files) body.append("image", file);
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  return body;
}

export const relabel = (image, label) => call("PATCH", `images/${image.id}`, { body: { label } });

// Resolves to whether the image went.
export async function remove(image) {
  if (!confirm("Remove this image from the index?")) return false;
  await call("DELETE", `images/${image.id}`);
  return true;
}
