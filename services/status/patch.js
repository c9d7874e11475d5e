// Updates part of a page in place, so that its reader keeps their selection and scroll positions.
// An element with a data-key is matched by that key, and any other node by its tag and its order.
"use strict";

/* exported patch */

// Makes the children of `parent` equal to those of `model`, which it takes apart.
function patch(parent, model) {
  // Moving an element resets its scroll position.
  const scrolled = [...parent.querySelectorAll("*")]
    .filter((node) => node.scrollTop || node.scrollLeft)
    .map((node) => [node, node.scrollLeft, node.scrollTop]);
  patchChildren(parent, model);
  for (const [node, left, top] of scrolled) {
    if (node.scrollLeft !== left || node.scrollTop !== top) node.scrollTo(left, top);
  }
}

function patchChildren(parent, model) {
  const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const unmatched = new Map();
  for (const node of parent.childNodes) {
    unmatched.set(identity(node), [...(unmatched.get(identity(node)) ?? []), node]);
  }
  const wanted = [...model.childNodes].map((next) => {
    const node = unmatched.get(identity(next))?.shift();
    if (node) patchNode(node, next);
    return node ?? next;
  });
  for (const node of [...unmatched.values()].flat()) node.remove();
  arrange(parent, wanted);
}

function patchNode(node, model) {
  if (node.isEqualNode(model)) return;
  if (node.nodeType === Node.TEXT_NODE) {
    patchText(node, model.data);
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) node.setAttribute(name, value);
  patchChildren(node, model);
}

// Replaces only the part that differs, so that a selection of the rest stays.
function patchText(node, text) {
  const old = node.data;
  const most = Math.min(old.length, text.length);
  let head = 0;
  while (head < most && old[head] === text[head]) head++;
  let tail = 0;
  while (head + tail < most && old.at(-1 - tail) === text.at(-1 - tail)) tail++;
  node.replaceData(head, old.length - head - tail, text.slice(head, text.length - tail));
}

// Moving a node drops it from the selection, so the others move around the selected ones.
function arrange(parent, wanted) {
  const selection = getSelection();
  let cursor = parent.firstChild;
  for (const node of wanted) {
    const selectedAhead =
      node.parentNode === parent &&
      cursor?.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING &&
      selection.containsNode(node, true);
    if (node === cursor || selectedAhead) cursor = node.nextSibling;
    else parent.insertBefore(node, cursor);
  }
}
