// Small tools for the page. Whatever a run says reaches the document through here, as text.

export const $ = (selector, root = document) => root.querySelector(selector);

/** Gives control characters a picture, since a page would otherwise hide them. */
export const visible = (text) =>
  String(text).replace(/[\0-\x08\x0b\x0c\x0e-\x1f]/g, (c) =>
    String.fromCharCode(0x2400 + c.charCodeAt(0)),
  );

export const clip = (text, limit) => (text.length > limit ? `${text.slice(0, limit)}…` : text);

/** A string as it is; anything else as indented JSON, with each flat list on one line. */
export function pretty(value) {
  if (typeof value === "string") return value;
  const onOneLine = (_, items) => `[${items.trim().replace(/\n */g, " ")}]`;
  return JSON.stringify(value, null, 2).replace(/\[\n([^[\]{}]*)\](?=,?$)/gm, onOneLine);
}

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.map((child) => (child instanceof Node ? child : visible(child))));
  return node;
}

/** Leaves equal text alone, so that a selection survives and a screen reader stays quiet. */
export function setText(node, text) {
  const shown = visible(text);
  if (node.textContent !== shown) node.textContent = shown;
}

/** Shows `node` with `text`, or hides it when there is none. */
export function showText(node, text) {
  node.hidden = !text;
  setText(node, text ?? "");
}

/** Makes `nodes` the children of `parent`. Those already in place keep their focus. */
export function setChildren(parent, nodes) {
  const wanted = new Set(nodes);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const node of nodes) {
    if (node === next) next = next.nextElementSibling;
    else parent.insertBefore(node, next);
  }
}

/** Returns a function that has `draw` run before the next paint, once however often it is called. */
export function perFrame(draw) {
  let waiting = false;
  return () => {
    if (waiting) return;
    waiting = true;
    requestAnimationFrame(() => {
      waiting = false;
      draw();
    });
  };
}

/** Keeps the end of growing `content` in view, unless the reader has scrolled away from it. */
export function stickToEnd(content) {
  const scroller = content.parentElement;
  let stuck = true;
  let top = 0;
  scroller.addEventListener("scroll", () => {
    const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 24;
    stuck = atEnd || (stuck && scroller.scrollTop >= top);
    top = scroller.scrollTop;
  });
  const follow = () => {
    if (stuck && content.children.length) scroller.scrollTop = scroller.scrollHeight;
    top = scroller.scrollTop;
  };
  const observer = new ResizeObserver(follow);
  observer.observe(content);
  observer.observe(scroller);
  return {
    follow,
    jump() {
      stuck = true;
      follow();
    },
  };
}

export function duration(ms) {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  if (seconds < 60) return `${seconds} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60
    ? `${minutes} min ${seconds % 60} s`
    : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}
