// Keeps a turn that AxiOwl hosts within its chat's access. Only that turn's OpenCode loads this file.
import * as fs from "node:fs";
import * as paths from "node:path";
import { askPerson, personIsAsked } from "../kit/approvals/ask.mjs";

const { access, agent, lifted, allow } = JSON.parse(process.env.AXIOWL_OPENCODE_LIMIT ?? "{}");
const REFUSAL = `This turn has ${access} access, which does not allow that.`;
const READING_TOOLS = new Set(["read", "glob", "grep", "list", "todoread", "todowrite", "skill", "webfetch", "websearch", "invalid"]);
const EDITING_TOOLS = new Set(["write", "edit", "multiedit", "apply_patch", "patch"]);
/** Paths that a turn may not write, since what is written there would later run without the turn's limits. */
const NOT_WRITABLE = /(^|[\\/])(\.git|\.opencode|opencode\.jsonc?)([\\/]|$)/i;
/** A line with none of these characters consists only of commands with plain arguments. */
const SHELL_SYNTAX = /[<>`$(){}\n\r]/;

/** One of the user's rules. The last that matches counts. @typedef {{ resource: string, effect: string }} Rule */

/** Resolves the links in a path whose last parts may not exist yet. @param {string} path @returns {string} */
function real(path) {
  const exists = fs.lstatSync(path, { throwIfNoEntry: false });
  return exists ? fs.realpathSync(path) : paths.join(real(paths.dirname(path)), paths.basename(path));
}

/**
 * The files that a call edits. OpenCode's versions differ in what ends a line of a patch, so both readings count.
 * @param {any} args
 * @returns {string[]}
 */
function filesOf(args) {
  const patch = String(args.patchText ?? "");
  const lines = [...patch.split("\n"), ...patch.split(/[\n\r\u2028\u2029]/)];
  const patched = lines.map((line) => /^\*\*\* (?:\w+ File|Move to):(.*)$/s.exec(line.trim())?.[1]?.trim());
  return [args.filePath, args.path, ...patched].filter(Boolean);
}

/**
 * The path relative to `folder`, or `undefined` if it is outside. OpenCode 2 takes a leading `~` for the home folder.
 * @param {string} folder
 * @param {string} path
 */
function within(folder, path) {
  const inside = paths.relative(real(folder), real(paths.resolve(folder, path)));
  const isOutside = inside.split(paths.sep)[0] === ".." || paths.isAbsolute(inside) || /^~([\\/]|$)/.test(path);
  return isOutside ? undefined : inside;
}

/** Whether a call edits only what a turn may. One that names no file is not understood. @param {string} folder @param {any} args */
function mayEdit(folder, args) {
  const files = filesOf(args).map((path) => within(folder, path));
  return files.length > 0 && files.every((inside) => inside !== undefined && !NOT_WRITABLE.test(inside));
}

/** @param {string} pattern @param {string} text */
function matches(pattern, text) {
  const escaped = pattern.replace(/[.+^${}()|[\]\\]/g, "\\$&").replaceAll("?", ".").replaceAll("*", ".*");
  return new RegExp(`^${escaped.replace(/ \.\*$/, "( .*)?")}$`).test(text);
}

/**
 * Whether the chat's list or a rule of the user's allows this command by name. A rule that denies it, or asks about it
 * by name, wins.
 * @param {Rule[]} rules
 * @param {string} command
 */
function isNamed(rules, command) {
  const last = rules.findLast((rule) => matches(rule.resource, command));
  if (last && last.effect !== "allow" && (last.effect === "deny" || last.resource !== "*")) return false;
  const theirs = rules.filter((rule) => last?.effect === "allow" && rule.effect === "allow" && /^[^*?\s]/.test(rule.resource));
  const patterns = [...theirs.map((rule) => rule.resource), ...allow.map((/** @type {string} */ words) => `${words} *`)];
  return patterns.some((pattern) => matches(pattern, command));
}

/**
 * Whether every command of a shell line is allowed. To be safe, the line is split at every operator, even within
 * quotes.
 * @param {Rule[]} rules
 * @param {any} input
 */
function mayRun(rules, { command, background }) {
  const line = String(command).replace(/ 2>&1(?= |$)/g, "");
  const commands = line.split(/&&|[;|]/).map((part) => part.replace(/^ +| +$/g, "")).filter(Boolean);
  const mayOutlastTurn = background || commands.some((part) => part.includes("&"));
  return !SHELL_SYNTAX.test(line) && !mayOutlastTurn && commands.length > 0 && commands.every((part) => isNamed(rules, part));
}

/** @param {string} tool */
const onlyReads = (tool) => READING_TOOLS.has(tool) || tool.startsWith("axiowl_axiowl_");

/** Throws unless a person says yes. @param {string} tool @param {unknown} input */
async function needApproval(tool, input) {
  const refusal = personIsAsked ? await askPerson(tool, input) : REFUSAL;
  if (refusal) throw new Error(refusal);
}

/** What a `permission` setting of OpenCode 1 says of a tool. @param {any} permission @param {string} tool @returns {Rule[]} */
function rulesIn(permission, tool) {
  const settings = Object.entries(permission ?? {}).filter(([name]) => matches(name, tool));
  const pairs = settings.flatMap(([, it]) => Object.entries(typeof it === "string" ? { "*": it } : it));
  return pairs.map(([resource, effect]) => ({ resource, effect }));
}

/**
 * Turns a tool's `ask` rules into `allow`, so that this file can judge its calls instead. Otherwise `run` would decline
 * them before any plugin could answer. Denials are kept.
 * @param {any} permission
 * @param {string} tool
 */
function stopAsking(permission, tool) {
  const rules = rulesIn(permission, tool);
  if (!rules.some((rule) => rule.effect === "ask")) return;
  const lastOfEach = rules.filter((rule) => rule === rules.findLast((it) => it.resource === rule.resource));
  // An object would put a pattern that is a number first, and so change which rule is the last.
  if (lastOfEach.some((rule) => /^\d+$/.test(rule.resource))) return;
  permission[`${tool}**`] = Object.fromEntries(lastOfEach.map((rule) => [rule.resource, rule.effect === "ask" ? "allow" : rule.effect]));
}

/** For OpenCode 1. @param {{ directory: string }} instance */
async function server({ directory }) {
  /** @type {Rule[]} */
  let shellRules = [];
  let asksAboutEdits = false;

  return {
    config: async (/** @type {any} */ config) => {
      const permissions = [config.permission, config.agent?.[agent]?.permission].filter(Boolean);
      // These denials are a fallback in case this file is not loaded. Now that it is, the hook below replaces them.
      for (const permission of permissions) for (const rule of lifted) delete permission[rule];
      shellRules = permissions.flatMap((it) => rulesIn(it, "bash"));
      const editRules = permissions.flatMap((it) => rulesIn(it, "edit"));
      const lastForAll = editRules.findLastIndex((rule) => rule.resource === "*");
      asksAboutEdits = personIsAsked && editRules.some((rule, index) => index >= lastForAll && rule.effect === "ask");
      for (const permission of access === "write" ? permissions : []) {
        stopAsking(permission, "bash");
        if (asksAboutEdits) stopAsking(permission, "edit");
      }
      for (const [name, theirs] of Object.entries(access === "write" ? {} : (config.mcp ?? {}))) {
        if (name !== "axiowl") config.mcp[name] = { ...theirs, enabled: false };
      }
    },
    "tool.execute.before": async (/** @type {any} */ { tool }, /** @type {any} */ { args = {} }) => {
      if (access !== "write" && !onlyReads(tool)) throw new Error(REFUSAL);
      if (tool === "bash" && !mayRun(shellRules, args)) await needApproval(tool, args);
      if (!EDITING_TOOLS.has(tool)) return;
      // OpenCode asks its own question about files outside the folder, and `run` would decline it even after an
      // approval.
      if (filesOf(args).some((path) => within(directory, path) === undefined)) throw new Error(REFUSAL);
      if (asksAboutEdits || !mayEdit(directory, args)) await needApproval(tool, args);
    },
  };
}

/**
 * Identifies a call. Its id alone is not enough, as a model's server may reuse it in a later message.
 * @param {any} call
 */
const keyOf = (call) => `${call?.messageID} ${call?.id}`;

/** For OpenCode 2. @param {any} context */
async function setup(context) {
  // Some releases of OpenCode 1 call `setup` too, without the hooks that it needs.
  if (!context.permission) return;
  /**
   * The agent's rules for shell commands, without the one that AxiOwl added.
   * @param {string} agentID
   * @returns {Promise<Rule[]>}
   */
  const shellRules = async (agentID) => {
    const { data } = await context.agent.get({ agentID });
    return data.permissions.filter((/** @type {any} */ it) => it.action !== "shell**" && matches(it.action, "shell"));
  };
  /** The calls that are running. @type {Map<string, { tool: string, input: unknown, isApproved: boolean }>} */
  const calls = new Map();

  await context.tool.hook("execute.before", async (/** @type {any} */ call) => {
    const { tool, input } = call;
    let isCovered = true;
    if (access === "write" && tool === "shell") isCovered = mayRun(await shellRules(call.agent), input);
    else if (access === "write" && EDITING_TOOLS.has(tool)) isCovered = mayEdit(context.location.directory, input);
    else if (!onlyReads(tool)) throw new Error(REFUSAL);
    if (!isCovered) await needApproval(tool, input);
    calls.set(keyOf(call), { tool, input, isApproved: !isCovered });
  });
  await context.tool.hook("execute.after", (/** @type {any} */ call) => void calls.delete(keyOf(call)));
  await context.permission.hook("evaluate", async (/** @type {any} */ request) => {
    const call = calls.get(keyOf(request.source));
    if (request.action === "shell") {
      // AxiOwl's rule asks about every command, as a fallback in case this file is not loaded. It also masks the user's
      // denials, so they are applied here.
      const rules = await shellRules(request.agent);
      const isDenied = (/** @type {string} */ line) => rules.findLast((rule) => matches(rule.resource, line))?.effect === "deny";
      request.effect = call && !request.resources.some(isDenied) ? "allow" : "deny";
    } else if (request.effect === "ask" && call && personIsAsked) {
      request.message = call.isApproved ? undefined : await askPerson(call.tool, call.input);
      call.isApproved = !request.message;
      request.effect = call.isApproved ? "allow" : "deny";
    }
  });
  await context.mcp.transform((/** @type {any} */ servers) => {
    for (const [name] of servers.list()) if (name !== "axiowl") servers.remove(name);
  });
}

export default { id: "axiowl-limit", server, setup };
