// AxiOwl's plugin for OpenCode 1. `axiowl install` writes it, and `axiowl uninstall` removes it.
import { spawn } from "node:child_process";
import * as fs from "node:fs";
import * as paths from "node:path";
import { isMainThread, parentPort } from "node:worker_threads";
import { announce, serve, settings } from "../kit/bridge.mjs";

/** OpenCode puts the server's name before each tool's. */
const OUR_TOOLS = "axiowl_axiowl_";
const MOST_EARLIER = 16;

/** @typedef {{ presence: "idle" | "busy" | "waiting", trouble?: string }} Activity */

/** The state that holders.rs reads. A process loads this module once, and calls the plugin for each of its folders. */
const state = {
  /** Whether this process is `opencode run`, which exits when its turn ends. */
  one_turn: isMainThread && process.argv.includes("run"),
  /** Whether `overhear` sees the window's requests, and so knows each chat that the window opens. */
  sees_screen: false,
  /** @type {string[]} */
  folders: [],
  /** @type {Record<string, Activity>} */
  sessions: {},
  /** The chat that the window last showed, then the ids that it had before `/new`. @type {string[]} */
  shown: [],
};
/** Each folder's client. @type {Map<string, any>} */
const clients = new Map();
/** The chat that each subagent works for. @type {Map<string, string>} */
const parents = new Map();
/** The chat that each open approval or question holds up. @type {Map<string, string>} */
const questions = new Map();
let windowAskedForChat = false;

/** @param {string} id @param {Partial<Activity>} change */
function note(id, change) {
  state.sessions[id] = Object.assign(state.sessions[id] ?? { presence: "idle" }, change);
  announce(state);
}

/** @param {string[]} ids */
function show(ids) {
  state.shown = ids.slice(0, MOST_EARLIER + 1);
  note(ids[0], {});
  // Have AxiOwl update its registry now, since this state is lost when the window closes.
  const [program, ...words] = settings.changed;
  spawn(program, words, { stdio: "ignore", windowsHide: true }).on("error", () => {}).unref();
}

/**
 * Learns which chat the window opens. No event says so, but the window fetches the chat from the thread that we run in.
 * @param {unknown} data
 */
async function overhear(data) {
  const { method, input } = JSON.parse(String(data));
  if (method !== "fetch") return;
  if (!state.sees_screen) {
    state.sees_screen = true;
    announce(state);
  }
  const path = new URL(input.url).pathname;
  if (input.method === "POST" && path === "/session") windowAskedForChat = true;
  const id = input.method === "GET" && /^\/session\/(ses_\w+)$/.exec(path)?.[1];
  if (!id || id === state.shown[0]) return;
  note(id, {});
  const { data: session } = await clients.get(state.folders[0]).session.get({ path: { id } });
  if (session && !session.parentID && id !== state.shown[0]) show([id]);
}

/** @param {{ type: string, properties: any }} event */
function observe({ type, properties }) {
  const id = properties?.sessionID;
  if (type === "session.created") {
    const { id: created, parentID } = properties.info;
    if (parentID) {
      parents.set(created, parents.get(parentID) ?? parentID);
    } else if (windowAskedForChat || (!isMainThread && !state.sees_screen)) {
      windowAskedForChat = false;
      show([created, ...state.shown]);
    }
  } else if (type === "session.status") {
    const { type: status, message } = properties.status;
    if (status === "idle") questions.forEach((chat, question) => chat === id && questions.delete(question));
    const working = [...questions.values()].includes(id) ? "waiting" : "busy";
    note(id, { presence: status === "idle" ? "idle" : working, ...(message && { trouble: message }) });
  } else if (type === "session.error" && id) {
    note(id, { trouble: String(properties.error?.data?.message).slice(0, 1000) });
  } else if (/^(permission|question)\.asked$/.test(type)) {
    questions.set(properties.id, parents.get(id) ?? id);
    note(parents.get(id) ?? id, { presence: "waiting" });
  } else if (/^(permission|question)\.(replied|rejected)$/.test(type)) {
    const chat = questions.get(properties.requestID);
    questions.delete(properties.requestID);
    if (chat && ![...questions.values()].includes(chat)) note(chat, { presence: "busy" });
  }
}

/** Prompts a session. A request with no session only tests that this process answers. @param {any} request */
async function deliver({ session, folder, prompt, toast }) {
  if (!session) return {};
  const client = clients.get(folder) ?? clients.get(state.folders[0]);
  note(session, { trouble: undefined });
  const { response, error } = await client.session.promptAsync({ path: { id: session }, body: prompt });
  // A toast tells the user, since the window may be showing another chat, or the empty screen after `/new`.
  if (response.ok) client.tui.showToast({ body: { message: toast, variant: "info" } }).catch(() => {});
  return { status: response.status, refusal: error };
}

/**
 * Sets the plugin up for one folder. It must not await the client, which would hang OpenCode's start.
 * @param {{ client: any, directory: string }} instance
 */
const server = async ({ client, directory }) => {
  const isFirst = clients.size === 0;
  clients.set(directory, client);
  state.folders = [...clients.keys()];
  announce(state);
  if (isFirst) {
    serve(deliver);
    parentPort?.on("message", (data) => overhear(data).catch(() => {}));
  }
  /** The chats whose turns end with this instance. @type {Set<string>} */
  const prompted = new Set();

  return {
    config: async (/** @type {any} */ config) => {
      config.mcp = { axiowl: { type: "local", command: settings.server }, ...config.mcp };
      // Our rules would come last and so win. They are left out if the user has a rule of their own about our tools.
      if (!Object.keys(config.permission ?? {}).some((rule) => rule.startsWith("axiowl"))) {
        config.permission = { ...config.permission, [`${OUR_TOOLS}*`]: "allow", [`axiowl_${settings.create_tool}`]: "ask" };
      }
    },
    event: async (/** @type {any} */ { event }) => {
      try {
        observe(event);
      } catch {
        // A failure of ours must not break the user's chat.
      }
    },
    "chat.message": async (/** @type {any} */ { sessionID }) => {
      prompted.add(sessionID);
      note(sessionID, { trouble: undefined });
    },
    "shell.env": async (/** @type {any} */ { sessionID }, /** @type {any} */ { env }) => {
      if (sessionID) env[settings.session_variable] = sessionID;
    },
    "tool.execute.before": async (/** @type {any} */ { tool, sessionID }, /** @type {any} */ { args }) => {
      if (!tool.startsWith(OUR_TOOLS) || !args) return;
      const token = (args[settings.token_argument] = crypto.randomUUID());
      try {
        fs.mkdirSync(settings.tokens, { recursive: true, mode: 0o700 });
        fs.writeFileSync(paths.join(settings.tokens, token), sessionID);
      } catch {
        // Without the token, our MCP server refuses the call and says what to do.
      }
    },
    dispose: async () => prompted.forEach((id) => note(id, { presence: "idle" })),
  };
};

/** OpenCode 2 loads this file too, and reports a plugin without `setup` as broken. */
export default { id: "axiowl-for-opencode-1", server, setup() {} };
