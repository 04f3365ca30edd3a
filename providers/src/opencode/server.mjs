// AxiOwl's plugin for the server of OpenCode 2. `axiowl install` writes it, and `axiowl uninstall` removes it.
import * as fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { announce, serve, settings } from "../kit/bridge.mjs";

/** OpenCode puts the server's name before each tool's. */
const OUR_TOOLS = "axiowl_axiowl_";
const LONGEST_WAIT_FOR_TOOLS = 15_000;
/** Whether this server was started for one turn that AxiOwl hosts. */
const isHosted = process.argv.includes("--stdio") && settings.limit_variable in process.env;

/**
 * The state that holders.rs reads. A server outlives its windows, so it holds only sessions that are in a turn, and
 * takes no mail.
 */
const state = { generation: "two", one_turn: true, shown: [], sessions: /** @type {Record<string, object>} */ ({}) };
/** How many folders the plugin is set up for. A process loads this module once, and calls `setup` for each. */
let folders = 0;
let stopServing = () => {};

/** @param {any} context */
async function observe(context) {
  for await (const { type, data } of context.event.subscribe()) {
    if (!type.startsWith("session.execution.")) continue;
    if (type.endsWith(".started")) state.sessions[data.sessionID] = { presence: "busy" };
    else delete state.sessions[data.sessionID];
    announce(state);
  }
}

/**
 * Waits for our tools. OpenCode does not wait for MCP servers, so a new server's first turn would have no tool to
 * answer with.
 * @param {any} context
 */
async function toolsAreThere(context) {
  for (const deadline = Date.now() + LONGEST_WAIT_FOR_TOOLS; Date.now() < deadline; ) {
    // oxlint-disable-next-line no-await-in-loop
    const [tools, servers] = await Promise.all([context.tool.list(), context.mcp.list(), sleep(25)]);
    const status = servers.data.find((/** @type {any} */ it) => it.name === "axiowl")?.status.status;
    if (["failed", "disabled"].includes(status) || tools.some((/** @type {any} */ it) => it.id.startsWith(OUR_TOOLS))) return;
  }
}

/**
 * Keeps other servers from resuming a turn that AxiOwl hosted. When the background service starts, it resumes every
 * unfinished turn under its own rules. A hosted turn would lose its limits, and one that was stopped would run again.
 * The block is lifted when the chat is next prompted outside AxiOwl.
 * @param {any} context
 */
async function keepHostedTurns({ session, storage }) {
  await session.hook("prompt", async (/** @type {any} */ { sessionID }) => {
    await (isHosted ? storage.set(`hosted/${sessionID}`, true) : storage.remove(`hosted/${sessionID}`));
  });
  await session.hook("context", async (/** @type {any} */ { sessionID }) => {
    if (isHosted || !(await storage.get(`hosted/${sessionID}`))) return;
    throw new Error("AxiOwl began this turn, with limits that do not hold here. Send a prompt to go on.");
  });
}

/** @param {any} context */
async function setup(context) {
  await keepHostedTurns(context);
  await context.mcp.transform((/** @type {any} */ servers) => {
    // In code mode the model would see no tool of the name that a message tells it to answer with.
    if (!servers.get("axiowl")) servers.set("axiowl", { type: "local", command: settings.server, codemode: false });
  });
  /** @type {Promise<void> | undefined} */
  let tools;
  await context.session.hook("prompt", () => (tools ??= toolsAreThere(context).catch(() => {})));
  await context.permission.hook("evaluate", async (/** @type {any} */ request) => {
    if (!request.action.startsWith(OUR_TOOLS)) return;
    // If the user has a rule of their own about our tools, that rule decides.
    const { data: agent } = await context.agent.get({ agentID: request.agent });
    if (agent.permissions.some((/** @type {any} */ rule) => rule.action.startsWith("axiowl"))) return;
    request.effect = request.action === `axiowl_${settings.create_tool}` ? "ask" : "allow";
  });

  observe(context).catch(() => {});
  if (folders++ === 0) {
    announce(state);
    stopServing = serve(() => ({}));
  }
  const proof = process.env[settings.proof_variable];
  if (proof) fs.writeFileSync(proof, "");
  return () => void (--folders === 0 && stopServing());
}

export default { id: "axiowl", setup };
