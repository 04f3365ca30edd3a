// Notifies the user of a message that AxiOwl has no way to put into its chat.
const vscode = require("vscode");

/** The only commands that a notice's button may run. Each opens a chat. */
const OPENERS = new Set(["composer.openComposer"]);
const OPEN = "Open chat";

/** @type {Set<string>} */
const unanswered = new Set();

/** @param {{ name: string, command: string, argument: string }} notice */
async function show({ name, command, argument }) {
  // The name is untrusted text, and the editor would turn `[text](command:…)` in it into a link.
  const plain = name.replaceAll("[", "(").replaceAll("]", ")");
  unanswered.add(argument);
  try {
    const choice = await vscode.window.showInformationMessage(`AxiOwl: a message waits for the chat “${plain}”.`, OPEN);
    if (choice === OPEN) await vscode.commands.executeCommand(command, argument);
  } catch {
    vscode.window.showWarningMessage(`AxiOwl could not open the chat “${plain}”. Open it from the list of chats.`);
  } finally {
    unanswered.delete(argument);
  }
}

/** @type {import("./main").Handler} */
async function notice({ name, command, argument }) {
  if (!OPENERS.has(command) || typeof name !== "string" || typeof argument !== "string") return { outcome: "refused" };
  if (!unanswered.has(argument)) show({ name, command, argument });
  return { outcome: "shown" };
}

module.exports = { notice };
