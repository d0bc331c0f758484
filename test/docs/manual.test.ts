import { execFile } from "node:child_process";
import { cpSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { parse } from "yaml";
import { root, scratch } from "../support/cli";

const execute = promisify(execFile);
const pages = ["README.md", "CONTRIBUTING.md", ...readdirSync(join(root, "docs")).map((name) => `docs/${name}`)].filter(
  (name) => name.endsWith(".md"),
);
const textOf = (page: string): string => readFileSync(join(root, page), "utf8");
const blocksOf = (page: string, language: string): string[] =>
  [...textOf(page).matchAll(new RegExp(`^\`\`\`${language}\n([^]*?)^\`\`\``, "gm"))].map(([, block]) => block);

// Commands that are slow or need other machines are fenced as `console`.
const withCommands = pages.filter((page) => blocksOf(page, "sh").join("").includes("npx fedloom"));

test.each(withCommands)(
  "the commands of %s succeed, in order",
  async (page) => {
    const cwd = join(scratch, page);
    cpSync(join(root, "examples"), join(cwd, "examples"), { recursive: true });
    const lines = blocksOf(page, "sh").join("").replaceAll("\\\n", "").split("\n");
    const script = lines.filter((line) => line.startsWith("npx fedloom")).join("\n");
    const env = { ...process.env, NODE: process.execPath, MAIN: join(root, "dist", "cli", "main.js") };
    const { stdout } = await execute("bash", ["-ec", `npx() { shift; "$NODE" "$MAIN" "$@"; }\n${script}`], {
      cwd,
      env,
    });
    expect(stdout).not.toBe("");
  },
  300_000,
);

test.each(pages)("the links of %s lead somewhere, and its YAML parses", (page) => {
  const prose = textOf(page).replaceAll(/^```[^]*?^```/gm, "");
  const broken = [...prose.matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].filter(([, file, anchor]) => {
    const target = file === "" ? page : join(dirname(page), file);
    if (!existsSync(join(root, target))) return true;
    const headings = anchor === "" ? [] : (textOf(target).match(/^#+ .*/gm) ?? []);
    const slugs = headings.map((line) =>
      line
        .replace(/^#+ /, "")
        .toLowerCase()
        .replaceAll(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
    return anchor !== "" && !slugs.includes(anchor);
  });
  expect(broken.map(([link]) => link)).toEqual([]);
  for (const block of blocksOf(page, "yaml")) expect(parse(block, { uniqueKeys: false })).toBeInstanceOf(Object);
});

test("the generated pages are up to date", async () => {
  const { stderr } = await execute(process.execPath, [join(root, "scripts", "write-docs.mjs"), "--check"]);
  expect(stderr).toBe("");
});
