// Submits a prompt to the chat that AxiOwl names. If that chat cannot be identified for certain, nothing is submitted.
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
 * The chat to deliver to, as its saved file describes it.
 * @typedef {object} Target
 * @property {string} resource
 * @property {string | null} lastRequest
 * @property {string} activity
 * @property {number} savedAt
 */

/**
 * For each chat, what last kept it from taking a message, and when. That outcome is trusted over an older saved file
 * for up to a minute, so that the chat is not opened again and again.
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

/** Whether submitting a prompt would save the user's modified files, as `chat.saveBeforeSend` makes it do. */
function wouldSave() {
  const saves = vscode.workspace.getConfiguration("chat").get("saveBeforeSend") === true;
  return saves && vscode.window.tabGroups.all.some((group) => group.tabs.some(isModified));
}

/** The tabs that are on the screen. Only in one of these can the user be editing an earlier request. */
const shownTabs = () => vscode.window.tabGroups.all.map((group) => group.activeTab);

/**
 * Whether the exported requests are those of the target chat. An export has no session id, so request ids are compared.
 * @param {import("./widget").Request[]} seen
 * @param {Target} target
 */
const isOf = (seen, { lastRequest }) =>
  lastRequest ? seen.some((it) => it.requestId === lastRequest) : seen.length === 0;

/**
 * Why the chat cannot take a prompt now, as far as that can be told without taking the focus.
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
  // If the user is editing an earlier request, a prompt would finish that edit, drop every later request and undo their
  // changes. No command reveals such an edit, so text in any input box is taken for one.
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
      // The editor does not keep a chat that has neither a title nor a request. Renaming it calls no model.
      await widget.submit(`/rename ${title}`);
      // oxlint-disable-next-line no-await-in-loop
      for (let looks = 0; looks < LOOKS && tab()?.label === untitled; looks++) await widget.pause(LOOK_MS);
      // Closing the tab makes the editor save the chat now, and not at its next interval.
      const renamed = tab();
      if (renamed && renamed.label !== untitled) await vscode.window.tabGroups.close(renamed);
      return { outcome: "submitted" };
    });
  });

/**
 * Prompts a Copilot CLI session, with a command that needs no focus. The command returns only when the turn ends, so it
 * is not awaited. Without a prompt, this only checks that the command exists.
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
