// Keeps a turn that AxiOwl hosts within its chat's access. Only that turn's OpenCode loads this file.
import * as fs from "node:fs";
import * as paths from "node:path";

const { access, agent, lifted } = JSON.parse(process.env.AXIOWL_OPENCODE_LIMIT ?? "{}");
const REFUSAL = `This turn has ${access} access, which does not allow that.`;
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
  return [args.filePath, args.path, ...Array.from(patched, ([, path]) => path?.trim())].filter(Boolean);
}

/** OpenCode 2 takes a leading `~` for the home folder. @param {string} folder @param {string} path */
function mayWrite(folder, path) {
  const inside = paths.relative(real(folder), real(paths.resolve(folder, path)));
  const isOutside = inside.split(paths.sep)[0] === ".." || paths.isAbsolute(inside) || /^~([\\/]|$)/.test(path);
  return !isOutside && !NOT_WRITABLE.test(inside);
}

/** @param {string} pattern @param {string} text */
function matches(pattern, text) {
  const escaped = pattern.replace(/[.+^${}()|[\]\\]/g, "\\$&").replaceAll("?", ".").replaceAll("*", ".*");
  return new RegExp(`^${escaped.replace(/ \.\*$/, "( .*)?")}$`).test(text);
}

/** Whether one of the patterns that a user allows names this very command. @param {string[]} allowed @param {string} line */
function isNamed(allowed, line) {
  return !SHELL_SYNTAX.test(line) && allowed.some((pattern) => /^[^*?\s]/.test(pattern) && matches(pattern, line.trim()));
}

/** @param {string} tool */
const onlyReads = (tool) => READING_TOOLS.has(tool) || tool.startsWith("axiowl_axiowl_");

/** For OpenCode 1. @param {{ directory: string }} instance */
async function server({ directory }) {
  /** @type {string[]} */
  let allowed = [];
  /** @param {string} tool @param {any} args */
  const isAllowed = (tool, args) => {
    if (access !== "write") return onlyReads(tool);
    if (tool === "bash") return isNamed(allowed, args.command);
    return !EDITING_TOOLS.has(tool) || filesOf(args).every((path) => mayWrite(directory, path));
  };

  return {
    config: async (/** @type {any} */ config) => {
      const permissions = [config.permission, config.agent?.[agent]?.permission];
      const rules = permissions.flatMap((it) => (typeof it?.bash === "object" ? Object.entries(it.bash) : []));
      allowed = rules.filter(([, action]) => action === "allow").map(([pattern]) => pattern);
      // These denials hold if this file is not loaded. From here on, `isAllowed` takes their place.
      for (const permission of permissions) for (const rule of lifted) delete permission?.[rule];
      for (const [name, theirs] of Object.entries(access === "write" ? {} : (config.mcp ?? {}))) {
        if (name !== "axiowl") config.mcp[name] = { ...theirs, enabled: false };
      }
    },
    "tool.execute.before": async (/** @type {any} */ { tool }, /** @type {any} */ { args }) => {
      if (!isAllowed(tool, args ?? {})) throw new Error(REFUSAL);
    },
  };
}

/** For OpenCode 2. @param {any} context */
async function setup(context) {
  // Some releases of OpenCode 1 call this too, with less to hook into.
  if (!context.permission) return;
  /** The rules for commands, but for our own. @param {string} agentID @returns {Promise<any[]>} */
  const shellRules = async (agentID) => {
    const { data } = await context.agent.get({ agentID });
    return data.permissions.filter((/** @type {any} */ it) => it.action !== "shell**" && matches(it.action, "shell"));
  };
  /** @param {any} call */
  const isAllowed = async ({ tool, input, agent: caller }) => {
    if (access !== "write" || onlyReads(tool)) return onlyReads(tool);
    if (tool !== "shell") return EDITING_TOOLS.has(tool) && filesOf(input).every((it) => mayWrite(context.location.directory, it));
    const allowed = (await shellRules(caller)).filter((rule) => rule.effect === "allow");
    return isNamed(allowed.map((rule) => rule.resource), input.command);
  };

  await context.tool.hook("execute.before", async (/** @type {any} */ call) => {
    if (!(await isAllowed(call))) throw new Error(REFUSAL);
  });
  // Our rule, which asks about every command, holds if this file is not loaded. From here on, the user's rules decide.
  await context.permission.hook("evaluate", async (/** @type {any} */ request) => {
    if (request.action !== "shell") return;
    const rules = await shellRules(request.agent);
    const allows = (/** @type {string} */ line) => rules.findLast((rule) => matches(rule.resource, line))?.effect === "allow";
    request.effect = request.resources.every(allows) ? "allow" : "deny";
  });
  await context.mcp.transform((/** @type {any} */ servers) => {
    for (const [name] of servers.list()) if (name !== "axiowl") servers.remove(name);
  });
}

export default { id: "axiowl-limit", server, setup };
