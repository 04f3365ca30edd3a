// AxiOwl's extension for Pi. `axiowl install` writes it, and `axiowl uninstall` removes it.
import { spawn } from "node:child_process";
import * as fs from "node:fs";
import * as paths from "node:path";
import { createInterface } from "node:readline";
import { askPerson, personIsAsked } from "../kit/approvals/ask.mjs";
import { announce, serve, settings } from "../kit/bridge.mjs";

const MOST_EARLIER = 16;
const READING_TOOLS = ["read", "grep", "find", "ls"];
/** Pi loads this file again for each session, so the ids that its window has shown are kept with the process. */
const SHOWN = Symbol.for("axiowl.shown");

/** Starts AxiOwl's MCP server. Pi's own client would start the user's other servers too, and not name the caller. */
function startServer() {
  const [program, ...words] = settings.server;
  const server = spawn(program, words, { stdio: ["pipe", "pipe", "ignore"], windowsHide: true });
  /** @type {Map<number, (answer: any) => void>} */
  const calls = new Map();
  let lastId = 0;
  let hasEnded = false;
  const gone = { error: { message: "AxiOwl's server has ended; `axiowl doctor` checks the set-up" } };
  const end = () => {
    hasEnded = true;
    calls.forEach((answer) => answer(gone));
  };
  server.on("error", end).on("close", end).stdin.on("error", () => {});
  createInterface(server.stdout).on("line", (line) => {
    const answer = JSON.parse(line);
    calls.get(answer.id)?.(answer);
  });
  const send = (/** @type {object} */ frame) => server.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...frame })}\n`);

  /** @param {string} method @param {object} params @param {AbortSignal} [signal] */
  async function call(method, params, signal) {
    const id = ++lastId;
    const answered = new Promise((resolve) => (hasEnded ? resolve(gone) : calls.set(id, resolve)));
    signal?.addEventListener("abort", () => {
      if (calls.has(id)) send({ method: "notifications/cancelled", params: { requestId: id } });
      calls.get(id)?.({ error: { message: "cancelled" } });
    });
    send({ id, method, params });
    const { result, error } = await answered;
    calls.delete(id);
    if (error) throw new Error(error.message);
    return result;
  }
  return { call, stop: () => server.stdin.end() };
}

/** @param {any} pi @param {ReturnType<typeof startServer>} server */
async function registerTools(pi, server) {
  await server.call("initialize", { protocolVersion: "2025-06-18", capabilities: {}, clientInfo: { name: "pi", version: "1" } });
  for (const { name, description, inputSchema } of (await server.call("tools/list", {})).tools) {
    /** @param {string} _id @param {object} input @param {AbortSignal} signal @param {unknown} _onUpdate @param {any} context */
    const execute = async (_id, input, signal, _onUpdate, context) => {
      // A turn that AxiOwl hosts need not ask: the server keeps a new agent within this chat's access.
      const mustAsk = name === settings.create_tool && !pi.getFlag(settings.access_flag);
      if (mustAsk && !(await context.ui.confirm("Let this chat create an agent?", JSON.stringify(input)))) {
        throw new Error("The user did not allow it.");
      }
      const meta = { [settings.session_key]: context.sessionManager.getSessionId() };
      const { content, isError } = await server.call("tools/call", { name, arguments: input, _meta: meta }, signal);
      if (isError) throw new Error(content[0].text);
      return { content, details: {} };
    };
    pi.registerTool({ name, label: name, description, parameters: inputSchema, execute });
  }
}

/**
 * Whether a file lies within the folder once links are followed. A hidden name is refused, since it may be a hook or an
 * extension. So is a path that starts with `~`, `@` or `file:`, which Pi resolves differently.
 * @param {string} folder
 * @param {string} file
 */
function mayEdit(folder, file) {
  const path = paths.resolve(folder, file);
  let existing = path;
  while (!fs.lstatSync(existing, { throwIfNoEntry: false })) existing = paths.dirname(existing);
  const within = paths.relative(fs.realpathSync(folder), paths.join(fs.realpathSync(existing), paths.relative(existing, path)));
  const isPlain = !/^\s*([~@]|file:)|[^\S ]/.test(file) && !paths.isAbsolute(within);
  return isPlain && within.split(paths.sep).every((part) => !part.startsWith("."));
}

/** @param {any} pi */
export default function axiowl(pi) {
  /** What this process announces about itself. holders.rs reads it as `State`. */
  const state = { shown: /** @type {string[]} */ ([]), folder: "", presence: "idle", one_turn: false };
  const note = (/** @type {string} */ presence) => announce(Object.assign(state, { presence }));
  /** @type {(() => void)[]} */
  const toStop = [];

  pi.registerFlag(settings.access_flag, { type: "string", description: "The access of a turn that AxiOwl runs" });
  // Pi has no sandbox and asks for no approval, so access is enforced here. Its `--tools` option would not do, since it
  // would still apply when the user opens the session again.
  pi.on("tool_call", async (/** @type {any} */ { toolName, input }, /** @type {any} */ { cwd }) => {
    const access = pi.getFlag(settings.access_flag) ?? "full";
    const isHarmless = READING_TOOLS.includes(toolName) || toolName.startsWith("axiowl_");
    const isOwnEdit = access === "write" && ["edit", "write"].includes(toolName) && mayEdit(cwd, input.path);
    if (access === "full" || isHarmless || isOwnEdit) return undefined;
    const refusal = `Nobody watches this turn, and its ${access} access does not allow that.`;
    const reason = personIsAsked ? await askPerson(toolName, input) : refusal;
    return reason ? { block: true, reason } : undefined;
  });

  pi.on("session_start", async (/** @type {any} */ { reason }, /** @type {any} */ context) => {
    const id = context.sessionManager.getSessionId();
    /** @type {string[]} */
    const earlier = ["new", "reload"].includes(reason) ? (Reflect.get(process, SHOWN) ?? []) : [];
    state.shown = [id, ...earlier.filter((other) => other !== id).slice(0, MOST_EARLIER)];
    Reflect.set(process, SHOWN, state.shown);
    Object.assign(state, { folder: context.cwd, one_turn: !context.hasUI });
    note("idle");
    // A message that waits in Pi's memory is lost if the window closes, and Esc moves it into the editor. So a busy
    // chat takes only an urgent message.
    const take = (/** @type {{ session?: string, prompt?: string, urgent?: boolean }} */ { session, prompt, urgent }) => {
      const isIdle = session === id && context.isIdle();
      const steers = session === id && !isIdle && urgent === true;
      if (isIdle && prompt) note("busy");
      if ((isIdle || steers) && prompt) pi.sendUserMessage(prompt, { deliverAs: steers ? "steer" : "followUp" });
      return { idle: isIdle, steers };
    };
    const server = startServer();
    toStop.push(serve(take), server.stop);
    // A failure is ignored, since the chat must still work without AxiOwl's tools.
    await registerTools(pi, server).catch(() => {});
  });
  pi.on("session_shutdown", () => toStop.splice(0).forEach((stop) => stop()));
  pi.on("agent_start", () => note("busy"));
  pi.on("agent_settled", () => note("idle"));
  pi.on("ui_prompt_start", () => note("waiting"));
  pi.on("ui_prompt_end", (/** @type {unknown} */ _, /** @type {any} */ context) => note(context.isIdle() ? "idle" : "busy"));
}
