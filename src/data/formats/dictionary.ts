/** Two names that differ only in letter case, letter width, control characters or a final full stop. */
export function lookalikes(names: string[]): [string, string] | undefined {
  const byForm = new Map<string, string>();
  // Single letters of both cases are classes of their own in handwriting data.
  for (const name of names.filter(({ length }) => length > 1)) {
    const form = name
      .normalize("NFKC")
      .toLowerCase()
      .replace(/\p{C}|\.$/gu, "");
    const other = byForm.get(form);
    if (other !== undefined) return [other, name];
    byForm.set(form, name);
  }
  return undefined;
}

/** Numbers distinct texts in order of first appearance. */
export class Dictionary {
  readonly names: string[] = [];
  private readonly codes = new Map<string, number>();

  codeOf(name: string): number {
    let code = this.codes.get(name);
    if (code === undefined) {
      // A copy, as a slice of a string would keep the whole chunk of file alive.
      const own = structuredClone(name);
      code = this.names.push(own) - 1;
      this.codes.set(own, code);
    }
    return code;
  }
}
