// Wraps the editor's chat commands, none of which is public API. Submitting always goes to the last focused chat.
const fs = require("node:fs");
const vscode = require("vscode");

const { executeCommand } = vscode.commands;
const EXPORT = "workbench.action.chat.export";
const HANDOFF = "workbench.action.chat.executeHandoff";
const SUBMIT = "workbench.action.chat.submit";
const MAKE_LOCAL = "workbench.action.chat.openNewChatSessionInPlace.local";
/** A request's state in an export while it runs, and after it was cancelled. */
const UNFINISHED = 2;
/** How many input boxes are searched. A window numbers them as it makes them, one more for each edit of a request. */
const MOST_BOXES = 256;

/**
 * @typedef {object} Request
 * @property {string} requestId
 * @property {{ text: string }} message
 * @property {{ value: number, completedAt?: number }} [modelState]
 * @property {{ kind?: string, isConfirmed?: unknown, isUsed?: boolean }[]} [response]
 */

/** @param {number} milliseconds */
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

async function isSupported() {
  const commands = await vscode.commands.getCommands();
  return [EXPORT, HANDOFF, SUBMIT].every((command) => commands.includes(command));
}

/**
 * The requests of the last focused chat, if there is one.
 * @returns {Promise<Request[] | undefined>}
 */
async function requests() {
  const scratch = (await import("../../bridge.mjs")).scratchFile();
  try {
    await executeCommand(EXPORT, vscode.Uri.file(scratch));
    return fs.existsSync(scratch) ? JSON.parse(fs.readFileSync(scratch, "utf8")).requests : undefined;
  } finally {
    fs.rmSync(scratch, { force: true });
  }
}

/**
 * What the last focused chat is doing. An export marks a running request as completed at the time of the export, so a
 * request is running if two exports give it different times.
 * @param {Request[]} seen
 */
async function activity(seen) {
  const last = seen.at(-1);
  if (!last || (last.modelState && last.modelState.value !== UNFINISHED)) return "idle";
  await pause(20);
  const again = (await requests())?.at(-1);
  if (last.modelState && again?.modelState?.completedAt === last.modelState.completedAt) return "idle";
  const asks = last.response?.some(({ kind, isConfirmed, isUsed }) =>
    kind === "toolInvocationSerialized" ? !isConfirmed : /^(confirmation|questionCarousel)$/.test(kind ?? "") && !isUsed,
  );
  return asks ? "approval" : "busy";
}

/**
 * Whether exactly this chat is on the screen. We ask it for a hand-off that does not exist: that changes nothing, and
 * only a chat that is shown answers "No handoff".
 * @param {string} sessionResource
 */
async function isShown(sessionResource) {
  /** @type {{ error?: string } | undefined} */
  const result = await executeCommand(HANDOFF, { sessionResource, id: "axiowl-none" });
  return result?.error?.startsWith("No handoff") === true;
}

/** Whether any chat's input box has text. Extensions cannot read a box, but they can ask how far a selection may grow. */
async function hasInput() {
  const boxes = Array.from({ length: MOST_BOXES }, async (_, number) => {
    const box = vscode.Uri.parse(`chatSessionInput:input-${number}`);
    /** @type {vscode.SelectionRange[]} */
    const [innermost] = await executeCommand("vscode.executeSelectionRangeProvider", box, [new vscode.Position(0, 0)]);
    for (let it = /** @type {vscode.SelectionRange | undefined} */ (innermost); it; it = it.parent) {
      if (!it.range.isEmpty) return true;
    }
    return false;
  });
  return (await Promise.allSettled(boxes)).some((box) => box.status === "fulfilled" && box.value);
}

/**
 * Shows a Local chat in a tab and focuses it. Without the focus, a prompt would go to the previously focused chat.
 * @param {string} resource
 * @param {boolean} isEmpty
 */
function open(resource, isEmpty) {
  const uri = vscode.Uri.parse(resource);
  if (!isEmpty) return executeCommand("vscode.open", uri, { preview: false });
  // The editor would replace an empty chat with one of the default kind, and `vscode.open` drops the option that
  // prevents this.
  return executeCommand("_workbench.open", uri, [undefined, { pinned: true, explicitSessionType: "local" }]);
}

/** Opens a new chat of the kind Local in a tab, whatever kind new chats are in this window. */
async function openLocal() {
  await executeCommand("workbench.action.openChat");
  // This command replaces the chat in the active tab, which is why a new one was opened first.
  if ((await vscode.commands.getCommands()).includes(MAKE_LOCAL)) await executeCommand(MAKE_LOCAL, "editor");
}

/** @param {string} inputValue */
async function submit(inputValue) {
  await executeCommand(SUBMIT, { inputValue, acceptInputOptions: { preserveInput: true, preserveFocus: true } });
}

module.exports = { activity, hasInput, isShown, isSupported, open, openLocal, pause, requests, submit };
