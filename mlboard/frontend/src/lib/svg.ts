/** Turns what a chart shows, in SVG and HTML alike, into one SVG file that needs no style sheet. */

const PAINT = ["fill", "stroke"];
const COPIED = [
  "stroke-width",
  "stroke-dasharray",
  "stroke-linecap",
  "opacity",
  "font-size",
  "font-weight",
  "text-anchor",
];

/** A canvas is saved as the vector drawing that its chart gives here, with the height that this needs. */
export const drawings = new WeakMap<Element, () => { markup: string; height: number }>();

export const escaped = (text: string) =>
  text.replace(/[^\t\n -\u{fffd}\u{10000}-\u{10ffff}]/gu, "").replace(/[&<>"]/g, (sign) => `&#${sign.charCodeAt(0)};`);

/** Editors do not know the browser's newer ways to write a colour. */
export function plainColor(color: string) {
  const context = new OffscreenCanvas(1, 1).getContext("2d");
  if (color === "none" || !context) return color;
  context.fillStyle = color;
  context.fillRect(0, 0, 1, 1);
  const [red, green, blue, alpha] = context.getImageData(0, 0, 1, 1).data;
  return alpha ? `rgb(${red},${green},${blue})` : "none";
}

function styled(svg: Element) {
  const copy = svg.cloneNode(true) as Element;
  const copies = copy.querySelectorAll("*");
  for (const [index, element] of svg.querySelectorAll("*").entries()) {
    const style = getComputedStyle(element);
    for (const name of PAINT) copies[index].setAttribute(name, plainColor(style.getPropertyValue(name)));
    for (const name of COPIED) copies[index].setAttribute(name, style.getPropertyValue(name));
    for (const name of ["class", "style"]) copies[index].removeAttribute(name);
  }
  return new XMLSerializer().serializeToString(copy);
}

export function toSvg(card: HTMLElement) {
  const origin = card.getBoundingClientRect();
  const size = { width: origin.width, height: origin.height };
  const parts: string[] = [];

  function placed(box: DOMRect, markup: string, height = box.height) {
    const [x, y] = [box.left - origin.left, box.top - origin.top];
    size.width = Math.max(size.width, x + box.width);
    size.height = Math.max(size.height, y + height + 8);
    parts.push(`<g transform="translate(${x.toFixed(1)} ${y.toFixed(1)})">${markup}</g>`);
  }

  function addText(node: Text, style: CSSStyleDeclaration) {
    const range = new Range();
    range.selectNode(node);
    const [box] = range.getClientRects();
    if (!box || !node.data.trim()) return;
    const font = `font-size="${style.fontSize}" font-weight="${style.fontWeight}" fill="${plainColor(style.color)}"`;
    placed(box, `<text y="${(box.height * 0.8).toFixed(1)}" ${font} xml:space="preserve">${escaped(node.data)}</text>`);
  }

  function add(element: Element) {
    if (element.matches(".tools, .toolbar, header .hint, .marker, .scale-note, .key")) return;
    const [box, style] = [element.getBoundingClientRect(), getComputedStyle(element)];
    const drawing = drawings.get(element)?.();
    if (drawing) return placed(box, drawing.markup, drawing.height);
    if (element instanceof SVGSVGElement) return placed(box, styled(element));
    const fill = plainColor(style.backgroundColor);
    if (fill !== "none" && !element.matches("progress"))
      placed(box, `<rect width="${box.width}" height="${box.height}" rx="3" fill="${fill}"/>`);
    for (const node of element.childNodes) {
      if (node instanceof Element) add(node);
      else if (node instanceof Text) addText(node, style);
    }
  }

  for (const child of card.children) add(child);
  const frame = `width="${Math.ceil(size.width)}" height="${Math.ceil(size.height)}"`;
  const background = `<rect ${frame} fill="${plainColor(getComputedStyle(card).backgroundColor)}"/>`;
  const root = `<svg xmlns="http://www.w3.org/2000/svg" ${frame} font-family="Inter, Helvetica, Arial, sans-serif">`;
  return [root, background, ...parts, "</svg>\n"].join("\n");
}
