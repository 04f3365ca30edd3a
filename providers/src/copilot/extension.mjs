// AxiOwl's way into an open Copilot chat. `axiowl install` wrote this file, and `axiowl uninstall` removes it.
import * as fs from "node:fs";
import * as paths from "node:path";
import { joinSession } from "@github/copilot-sdk/extension";
import { announce, serve, settings } from "../kit/bridge.mjs";

/** Matches the start of a prompt, which is enough to hold a message's id. */
const HEADER = /^[ -~]{0,80}/;

/** Reads one of Copilot's JSON files, which may have comment lines. @param {string} name @returns {any} */
function copilotFile(name) {
  try {
    return JSON.parse(fs.readFileSync(paths.join(settings.home, name), "utf8").replace(/^\s*\/\/.*$/gm, ""));
  } catch {
    return {};
  }
}

/**
 * Whether the project's hooks may run. By default, joining a session makes Copilot load them, even in a run without a
 * window in a folder that nobody has trusted.
 */
function mayLoadHooks() {
  if (process.env[settings.access_variable] === "read") return false;
  /** @type {string[]} */
  const trusted = copilotFile("config.json").trustedFolders ?? [];
  const isInWindow = JSON.stringify(copilotFile("open-sessions-state.json")).includes(`"${process.env.SESSION_ID}"`);
  const isTrusted = trusted.some((it) => paths.join(process.cwd(), paths.sep).startsWith(paths.join(it, paths.sep)));
  // A window asks its user whether to trust the folder before it starts this extension.
  return isTrusted || (isInWindow && !process.env[settings.access_variable]);
}

// The extension registers no handlers, so it adds no tool and takes no part in approvals.
const session = await joinSession(mayLoadHooks() ? {} : { enableFileHooks: false });
announce(session.sessionId);

serve(async (/** @type {{ ask: string, prompt: string, urgent?: boolean }} */ { ask, prompt, urgent }) => {
  if (ask === "send") return { sent: await session.send(urgent ? { prompt, mode: "immediate" } : { prompt }) };
  const { items, steeringMessages = [] } = await session.rpc.queue.pendingItems();
  const { hasActiveWork } = await session.rpc.metadata.activity();
  const waiting = [...steeringMessages, ...items.map((item) => item.displayText)];
  return { working: hasActiveWork, prompts: waiting.map((text) => HEADER.exec(text)?.[0]) };
});
