// AxiOwl's way into an open Copilot chat. `axiowl install` wrote this file, and `axiowl uninstall` removes it.
import * as fs from "node:fs";
import * as paths from "node:path";
import { joinSession } from "@github/copilot-sdk/extension";
import { announce, serve, settings } from "../kit/bridge.mjs";

/** The start of a prompt, as far as a message's id. */
const HEADER = /^[ -~]{0,80}/;

/** One of Copilot's own files, which may begin with comments. @param {string} name @returns {any} */
function copilotFile(name) {
  try {
    return JSON.parse(fs.readFileSync(paths.join(settings.home, name), "utf8").replace(/^\s*\/\/.*$/gm, ""));
  } catch {
    return {};
  }
}

/** Joining makes Copilot load a project's hooks, even in a run without a window whose folder nobody has trusted. */
function mayLoadHooks() {
  if (process.env[settings.access_variable] === "read") return false;
  /** @type {string[]} */
  const trusted = copilotFile("config.json").trustedFolders ?? [];
  const isInWindow = JSON.stringify(copilotFile("open-sessions-state.json")).includes(`"${process.env.SESSION_ID}"`);
  const isTrusted = trusted.some((it) => paths.join(process.cwd(), paths.sep).startsWith(paths.join(it, paths.sep)));
  // A window has asked its user about the folder before it starts us.
  return isTrusted || (isInWindow && !process.env[settings.access_variable]);
}

// With no handlers, it adds no tool and takes no part in approvals.
const session = await joinSession(mayLoadHooks() ? {} : { enableFileHooks: false });
announce(session.sessionId);

serve(async (/** @type {{ ask: string, prompt: string, urgent?: boolean }} */ { ask, prompt, urgent }) => {
  if (ask === "send") return { sent: await session.send(urgent ? { prompt, mode: "immediate" } : { prompt }) };
  const { items, steeringMessages = [] } = await session.rpc.queue.pendingItems();
  const { hasActiveWork } = await session.rpc.metadata.activity();
  const waiting = [...steeringMessages, ...items.map((item) => item.displayText)];
  return { working: hasActiveWork, prompts: waiting.map((text) => HEADER.exec(text)?.[0]) };
});
