// Keeps a turn that AxiOwl hosts within its chat's access. Only that turn's OpenCode loads this file.
import * as fs from "node:fs";
import * as paths from "node:path";

const READING_TOOLS = new Set(["read", "glob", "grep", "list", "todoread", "todowrite", "skill", "webfetch", "websearch", "invalid"]);
const EDITING_TOOLS = new Set(["write", "edit", "multiedit", "apply_patch", "patch"]);
/** What is written there is run later, outside any limit. */
const NOT_WRITABLE = /(^|[\\/])(\.git|\.opencode|opencode\.jsonc?)([\\/]|$)/i;
/** With none of these, a line is one command with plain arguments. */
const SHELL_SYNTAX = /[;&|<>`$(){}\n\r]/;

/** Where a path leads, though its last parts may not exist yet. @param {string} path @returns {string} */
function real(path) {
  const exists = fs.lstatSync(path, { throwIfNoEntry: false });
  return exists ? fs.realpathSync(path) : paths.join(real(paths.dirname(path)), paths.basename(path));
}

/** @param {any} args @returns {string[]} */
function filesOf(args) {
  const patched = String(args.patchText ?? "").matchAll(/^\*\*\* (?:\w+ File|Move to):(.*)$/gm);
  return [args.filePath, ...Array.from(patched, ([, path]) => path?.trim())].filter(Boolean);
}

/** The patterns of the commands that a user's rules allow by name. @param {any} permission @returns {RegExp[]} */
function namedCommands(permission) {
  const rules = typeof permission?.bash === "object" ? Object.entries(permission.bash) : [];
  const named = rules.filter(([pattern, action]) => action === "allow" && /^[^*?\s]/.test(pattern));
  return named.map(([pattern]) => {
    const escaped = pattern.replace(/[.+^${}()|[\]\\]/g, "\\$&").replaceAll("?", ".").replaceAll("*", ".*");
    return new RegExp(`^${escaped.replace(/ \.\*$/, "( .*)?")}$`);
  });
}

/** @param {{ directory: string }} instance */
export const AxiOwlLimit = async ({ directory }) => {
  const { access, agent, lifted } = JSON.parse(process.env.AXIOWL_OPENCODE_LIMIT ?? "{}");
  /** @type {RegExp[]} */
  let commands = [];

  /** @param {string} path */
  const mayWrite = (path) => {
    const inside = paths.relative(real(directory), real(paths.resolve(directory, path)));
    return inside.split(paths.sep)[0] !== ".." && !paths.isAbsolute(inside) && !NOT_WRITABLE.test(inside);
  };
  /** @param {string} tool @param {any} args */
  const isAllowed = (tool, args) => {
    if (access !== "write") return READING_TOOLS.has(tool) || tool.startsWith("axiowl_axiowl_");
    if (tool === "bash") return !SHELL_SYNTAX.test(args.command) && commands.some((it) => it.test(args.command.trim()));
    return !EDITING_TOOLS.has(tool) || filesOf(args).every(mayWrite);
  };

  return {
    config: async (/** @type {any} */ config) => {
      const permissions = [config.permission, config.agent?.[agent]?.permission];
      commands = permissions.flatMap(namedCommands);
      // These denials hold if this file is not loaded. From here on, `isAllowed` takes their place.
      for (const permission of permissions) for (const rule of lifted) delete permission?.[rule];
      for (const [name, server] of Object.entries(access === "write" ? {} : (config.mcp ?? {}))) {
        if (name !== "axiowl") config.mcp[name] = { ...server, enabled: false };
      }
    },
    "tool.execute.before": async (/** @type {any} */ { tool }, /** @type {any} */ { args }) => {
      if (!isAllowed(tool, args ?? {})) throw new Error(`This turn has ${access} access, which does not allow that.`);
    },
  };
};
