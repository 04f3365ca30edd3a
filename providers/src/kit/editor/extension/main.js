// The extension's entry point: it tells AxiOwl about this window, and answers its commands. `window.rs` is the other
// end.
const { dirname, join } = require("node:path");
const vscode = require("vscode");
const chat = require("./chat");
const { notice } = require("./notice");

const RENEW_MS = 30_000;
/**
 * How long a window may fail to answer before it counts as closed. On a server, extensions keep running for hours
 * after their window has gone.
 */
const SILENCE_MS = 15_000;
/** The values of settings that make new chats run in the agent host. The editor's own experiments may set them. */
const FOR_AGENT_HOST = {
  "chat.defaultToCopilotHarness": true,
  "chat.editor.preferCopilotHarness": true,
  "chat.editor.localAgent.enabled": false,
};

/**
 * Carries out one command. `isLate` says whether AxiOwl has stopped waiting, after which nothing may be submitted.
 * @typedef {(command: any, isLate: () => boolean) => Promise<{ outcome: string }>} Handler
 */

const handlers = new Map(Object.entries({ notice, ...chat.handlers }));
const openedAt = new Date();
let focusedAt = new Date(0);

/** @param {{ command: { do: string }, expires: number }} request */
function answer({ command, expires }) {
  const isLate = () => !(Date.now() < expires);
  return isLate() ? { outcome: "late" } : (handlers.get(command.do)?.(command, isLate) ?? { outcome: "unsupported" });
}

/** @param {vscode.ExtensionContext} context */
function describe(context) {
  // Our own folders are `User/globalStorage/<extension>` and `User/workspaceStorage/<workspace>/<extension>`.
  const globalStorage = dirname(context.globalStorageUri.fsPath);
  // If another window has locked the workspace's storage, this window's folder has a suffix such as `-1`.
  const chatFolder = context.storageUri
    ? join(dirname(context.storageUri.fsPath).replace(/(?<=\w)-\d+$/, ""), "chatSessions")
    : join(globalStorage, "emptyWindowChatSessions");
  const local = (vscode.workspace.workspaceFolders ?? []).filter((folder) => folder.uri.scheme === "file");
  const configuration = vscode.workspace.getConfiguration();
  if (vscode.window.state.focused) focusedAt = new Date();
  return {
    scheme: vscode.env.uriScheme,
    editor: vscode.env.appName,
    version: vscode.version,
    userFolder: dirname(globalStorage),
    chatFolder,
    workspaceFolders: local.map((folder) => folder.uri.fsPath),
    agentHostSettings: Object.entries(FOR_AGENT_HOST).filter(([name, value]) => configuration.get(name) === value),
    openedAt,
    focusedAt,
    renewedAt: new Date(),
  };
}

/** @param {vscode.ExtensionContext} context */
async function activate(context) {
  const { announce, serve, settings } = await import("../../bridge.mjs");
  let isActive = true;
  const renew = async () => {
    const silence = setTimeout(() => isActive && announce(null), SILENCE_MS);
    // A command returns only while the window is connected, so this tests that it still is.
    await vscode.commands.executeCommand("noop").then(undefined, () => {});
    clearTimeout(silence);
    if (isActive) announce(describe(context));
  };
  const stop = serve(answer);
  const timer = setInterval(renew, RENEW_MS);
  const dispose = () => {
    isActive = false;
    clearInterval(timer);
    stop();
  };
  context.subscriptions.push(
    { dispose },
    vscode.window.onDidChangeTextEditorSelection(chat.noteTyping),
    vscode.window.onDidChangeWindowState(renew),
    vscode.workspace.onDidChangeWorkspaceFolders(renew),
    // Mail that waits for modified files is tried again at each announcement.
    vscode.workspace.onDidSaveTextDocument(renew),
    vscode.workspace.onDidChangeConfiguration(renew),
  );
  if (settings.server) {
    const [program, ...words] = settings.server;
    const provideMcpServerDefinitions = () => [new vscode.McpStdioServerDefinition("axiowl", program, words)];
    context.subscriptions.push(vscode.lm.registerMcpServerDefinitionProvider("axiowl", { provideMcpServerDefinitions }));
  }
  renew();
}

module.exports = { activate };
