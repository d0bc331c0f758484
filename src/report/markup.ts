/** Text into HTML and XML. */

const ENTITIES: Record<string, string> = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;" };
/** What XML cannot hold, even as an entity. */
const FORBIDDEN = /[^\t\n\r\u0020-\ud7ff\ue000-\ufffd\u{10000}-\u{10ffff}]/gu;

/** Safe between tags and inside double quotes. */
export const escape = (text: string): string =>
  text.replace(/[&<>"]/g, (character) => ENTITIES[character]).replace(FORBIDDEN, "\ufffd");

/** Cuts the middle out, since names tend to differ at either end. */
export function shortened(text: string, length: number): string {
  const characters = [...text.replace(/\s+/g, " ")];
  if (characters.length <= length) return characters.join("");
  const half = Math.floor((length - 1) / 2);
  return `${characters.slice(0, length - 1 - half).join("")}…${characters.slice(-half).join("")}`;
}

/** A part of a file name that every file system and URL takes as it is. */
export function slug(text: string): string {
  const words = text
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .toLowerCase()
    .match(/\d+\.\d+|[a-z\d]+/g);
  return (words ?? []).join("-").slice(0, 100);
}

/** The little that is read of linkedom's nodes. */
export interface SvgNode {
  localName: string;
  /** Of a text node. */
  data?: string;
  attributes: Iterable<{ name: string; value: string }>;
  childNodes: SvgNode[];
}

const GEOMETRY = /^(d|transform|c?[xy][12]?|r|width|height)$/;

/** linkedom's own serializer leaves `<` and `&` raw in attributes, which is not XML. This one also rounds pixels. */
export function serialize(node: SvgNode): string {
  if (node.data !== undefined) return escape(node.data);
  if (node.localName === "style") return "";
  const attributes = [...node.attributes].map(({ name, value }) => {
    const text = GEOMETRY.test(name) ? value.replace(/\d+\.\d{3,}(e-\d+)?/g, (n) => `${+Number(n).toFixed(1)}`) : value;
    return ` ${name}="${escape(text)}"`;
  });
  const [start, inner] = [node.localName + attributes.join(""), node.childNodes.map(serialize).join("")];
  return inner === "" ? `<${start}/>` : `<${start}>${inner}</${node.localName}>`;
}
