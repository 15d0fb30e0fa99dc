// DOM construction. Strings always become text nodes, so user text is never parsed as HTML.

/** createElement("a.quiet", { href, onclick }, ...children); falsy children are skipped. */
export function createElement(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (name.includes("-") || ["list", "role"].includes(name)) element.setAttribute(name, value);
      else element[name] = value;
    }
  }
  setChildren(element, ...children);
  return element;
}

export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
}

/**
 * Returns a function that fills `element` with `render(...values)` only when the values have
 * changed, so that polling does not disturb the focus, a selection or a click.
 */
export function bindRenderer(element, render) {
  let renderedKey;
  return (...values) => {
    const key = JSON.stringify(values);
    if (key !== renderedKey) setChildren(element, render(...values));
    renderedKey = key;
  };
}
