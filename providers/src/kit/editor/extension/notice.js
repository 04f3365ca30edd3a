// Telling the user of a message that nothing can put into its chat.
const vscode = require("vscode");

/** The editors' commands that open a chat. A notice can run no other. */
const OPENERS = new Set(["composer.openComposer"]);
const OPEN = "Open chat";

/** @type {Set<string>} */
const unanswered = new Set();

/** @param {{ name: string, command: string, argument: string }} notice */
async function show({ name, command, argument }) {
  // A name is someone else's text, and a notice would make a link of `[text](command:…)`.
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
