// The gateway that served this page, wherever a proxy has mounted it.

export const gatewayUrl = new URL("..", import.meta.url).href;

export async function getJson(path, query = {}) {
  const url = new URL(path, gatewayUrl);
  url.search = new URLSearchParams(query);
  const response = await fetch(url, { cache: "no-store", signal: AbortSignal.timeout(15000) });
  if (response.ok) return response.json();
  const answer = await response.json().catch(() => null);
  throw new Error(answer?.message ?? `The gateway answered ${response.status} to ${path}.`);
}
