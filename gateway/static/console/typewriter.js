// Shows a growing text at an even pace, however unevenly it arrives.

import { element, perFrame, visible } from "./dom.js";

// A browser lays a whole block out again for each added letter, so blocks are kept small.
const BLOCK = 4000;
const TYPED_AT_MOST = 600;
const FRAMES_TO_CATCH_UP = 10;
const calm = matchMedia("(prefers-reduced-motion: reduce)");

export function createTypewriter(root) {
  let text = "";
  let shown = 0;
  let block = null;

  function append(piece) {
    if (!block) {
      block = new Text();
      root.append(element("div", { dir: "auto" }, block));
    }
    block.appendData(visible(piece));
  }

  function revealUpTo(end) {
    while (shown < end) {
      const piece = text.slice(shown, Math.min(end, shown + BLOCK));
      const size = block?.length ?? 0;
      // A full block ends at a line's end, where nobody sees the seam; failing that, anywhere.
      const seam =
        size < BLOCK ? -1 : piece.search(size < 2 * BLOCK ? /\n/ : /\s|[^\ud800-\udbff]$/);
      append(seam < 0 ? piece : piece.slice(0, seam + 1));
      shown += seam < 0 ? piece.length : seam + 1;
      if (seam >= 0) block = null;
    }
  }

  const type = perFrame(() => {
    revealUpTo(shown + Math.ceil((text.length - shown) / FRAMES_TO_CATCH_UP));
    if (shown < text.length) type();
  });

  return function show(whole, live) {
    text = whole;
    revealUpTo(text.length - (live && !calm.matches ? TYPED_AT_MOST : 0));
    if (shown < text.length) type();
  };
}
