// Giving a prompt to one exact chat, or to none.
const vscode = require("vscode");
const { borrowed, inTurn } = require("./focus");
const widget = require("./widget");

const { executeCommand } = vscode.commands;
/** How long after a keystroke in a file its user counts as typing. */
const TYPING_MS = 2000;
const LOOK_MS = 50;
const LOOKS = 200;

/** @typedef {import("./main").Handler} Handler */

/**
 * A chat, as its file has it.
 * @typedef {object} Target
 * @property {string} resource
 * @property {string | null} lastRequest
 * @property {string} activity
 * @property {number} savedAt
 */

/**
 * Why a chat was last passed over, and when. It is not opened again until its file has caught up.
 * @type {Map<string, { outcome: string, at: number }>}
 */
const passedOver = new Map();
let typedAt = 0;

/** @param {vscode.TextEditorSelectionChangeEvent} event */
function noteTyping(event) {
  if (event.kind === vscode.TextEditorSelectionChangeKind.Keyboard) typedAt = Date.now();
}

async function isWriting() {
  const { focused, active } = vscode.window.state;
  return Date.now() - typedAt < TYPING_MS || (focused && active && (await widget.hasInput()));
}

/** @param {vscode.Tab} tab */
function isModified({ isDirty, input }) {
  return isDirty && Object(input).uri?.scheme !== "untitled";
}

/** Submitting a prompt saves every modified file that has a name, in the releases that have this setting. */
function wouldSave() {
  const saves = vscode.workspace.getConfiguration("chat").get("saveBeforeSend") === true;
  return saves && vscode.window.tabGroups.all.some((group) => group.tabs.some(isModified));
}

/** The tabs that are on the screen. Only in one of these can an edit of an earlier request still be open. */
const shownTabs = () => vscode.window.tabGroups.all.map((group) => group.activeTab);

/**
 * An export has no session id, so a chat is known by a request of its own.
 * @param {import("./widget").Request[]} seen
 * @param {Target} target
 */
const isOf = (seen, { lastRequest }) =>
  lastRequest ? seen.some((it) => it.requestId === lastRequest) : seen.length === 0;

/**
 * What stands in the way, as far as can be seen without taking the focus.
 * @param {Target} target
 */
async function obstacle(target) {
  if (!(await widget.isSupported())) return "unsupported";
  const seen = await widget.requests();
  const earlier = passedOver.get(target.resource);
  let activity = earlier && earlier.at > target.savedAt && Date.now() - earlier.at < 60_000 ? earlier.outcome : target.activity;
  if (seen && target.lastRequest && isOf(seen, target)) activity = await widget.activity(seen);
  if (activity !== "idle") return activity;
  if (wouldSave()) return "unsaved";
  return (await isWriting()) ? "writing" : undefined;
}

/** @type {Handler} */
const check = (target) => inTurn(async () => ({ outcome: (await obstacle(target)) ?? "ready" }));

/**
 * @param {Target & { text: string }} target
 * @param {() => boolean} isLate
 */
async function submitTo(target, isLate) {
  const shownBefore = shownTabs();
  await widget.open(target.resource, !target.lastRequest);
  if (!(await widget.isShown(target.resource))) return "elsewhere";
  if (await isWriting()) return "writing";
  const seen = await widget.requests();
  if (!seen || !isOf(seen, target)) return "elsewhere";
  // A prompt would cancel a turn that waits for an approval.
  const activity = await widget.activity(seen);
  if (activity !== "idle") return activity;
  // A prompt would finish such an edit, drop every later request and undo their changes. No command shows that state.
  const wasShown = shownBefore.includes(vscode.window.tabGroups.activeTabGroup.activeTab);
  if (wasShown && seen.length > 0 && (await widget.hasInput())) return "editing";
  if (wouldSave()) return "unsaved";
  if (isLate()) return "late";

  await widget.submit(target.text);
  for (let looks = 0; looks < LOOKS; looks++) {
    // oxlint-disable-next-line no-await-in-loop
    const now = await widget.pause(LOOK_MS).then(() => widget.requests());
    const header = target.text.split("\n", 1)[0] ?? "";
    if (now?.some((it) => it.message.text.startsWith(header))) {
      return target.lastRequest && isOf(now, target) ? "recorded" : "submitted";
    }
  }
  return "submitted";
}

/** @type {Handler} */
const deliver = (target, isLate) =>
  inTurn(async () => {
    const outcome = isLate() ? "late" : await borrowed(() => submitTo(target, isLate));
    passedOver.set(target.resource, { outcome: /^(recorded|submitted)$/.test(outcome) ? "busy" : outcome, at: Date.now() });
    return { outcome };
  });

/** @type {Handler} */
const create = ({ title }, isLate) =>
  inTurn(async () => {
    if (!(await widget.isSupported())) return { outcome: "unsupported" };
    if (await isWriting()) return { outcome: "writing" };
    if (wouldSave()) return { outcome: "unsaved" };
    return borrowed(async () => {
      await widget.openLocal();
      if (isLate() || (await widget.requests())?.length !== 0) return { outcome: "elsewhere" };
      const tab = () => vscode.window.tabGroups.activeTabGroup.activeTab;
      const untitled = tab()?.label;
      // This calls no model, and a chat with neither title nor request is never saved.
      await widget.submit(`/rename ${title}`);
      // oxlint-disable-next-line no-await-in-loop
      for (let looks = 0; looks < LOOKS && tab()?.label === untitled; looks++) await widget.pause(LOOK_MS);
      // Closing it saves it now, and not at the editor's next interval.
      const renamed = tab();
      if (renamed && renamed.label !== untitled) await vscode.window.tabGroups.close(renamed);
      return { outcome: "submitted" };
    });
  });

/**
 * Copilot's own sessions have a command that needs no focus. It ends only with the turn, so nothing waits for it.
 * Without a prompt, this only looks for the command.
 * @type {Handler}
 */
async function copilot({ resource, prompt }) {
  const command = "workbench.action.chat.openSessionWithPrompt.copilotcli";
  if (!(await vscode.commands.getCommands()).includes(command)) return { outcome: "unsupported" };
  if (prompt === undefined) return { outcome: "ready" };
  executeCommand(command, { resource: vscode.Uri.parse(resource), prompt }).then(undefined, () => {});
  return { outcome: "submitted" };
}

module.exports = { handlers: { check, copilot, create, deliver }, noteTyping };
