// Answers in Copilot's place, which needs an account. It logs each turn, and lets a test act as the window's user.
// A prompt steers it: HOLD waits for `participant.release`, FAIL fails, and REPLY answers by AxiOwl's tool.
const fs = require("node:fs");
const net = require("node:net");
const { homedir } = require("node:os");
const { join } = require("node:path");
const vscode = require("vscode");

const log = (file, entry) => fs.appendFileSync(join(homedir(), file), `${JSON.stringify(entry)}\n`);
let release = () => {};

async function turn(chat, request, stream, token) {
  const { prompt, toolInvocationToken } = request;
  log("turns", { chat, prompt });
  token.onCancellationRequested(() => log("turns", { chat, prompt: "CANCELLED" }));
  if (prompt.includes("HOLD")) await new Promise((resolve) => (release = resolve));
  if (prompt.includes("FAIL")) return { errorDetails: { message: "scripted failure" } };
  const body = /REPLY (.*)/.exec(prompt)?.[1];
  if (body) {
    const replyTo = /^.AxiOwl message (\S+)/.exec(prompt)?.[1];
    const input = replyTo ? { body, reply_to: replyTo } : { body, to: "me@desk" };
    const { name } = vscode.lm.tools.find((tool) => tool.name.endsWith("axiowl_send_message"));
    log("results", await vscode.lm.invokeTool(name, { input, toolInvocationToken }, token));
  }
  stream.markdown("scripted-answer");
  return {};
}

// As the Copilot extension does, it keeps such a session's record where Copilot CLI would.
async function copilotTurn(request, context, stream, token) {
  const id = context.chatSessionContext.chatSessionItem.resource.path.slice(1);
  const record = (type, content) => log(`.copilot/session-state/${id}/events.jsonl`, { type, data: { content } });
  record("user.message", request.prompt);
  const result = await turn(id, request, stream, token);
  record("assistant.message", "scripted-answer");
  return result;
}

const provideChatSessionContent = () => ({ history: [], requestHandler: undefined });

const own = {
  "participant.release": () => release(),
  "participant.tab": () => vscode.window.tabGroups.activeTabGroup.activeTab?.label,
  "participant.open": (uri) => vscode.commands.executeCommand("vscode.open", vscode.Uri.parse(uri), { preview: false }),
};

function serve(socket) {
  socket.on("error", () => {});
  socket.once("data", async (line) => {
    const [command, ...values] = JSON.parse(line);
    const run = async () => (own[command] ? own[command](...values) : vscode.commands.executeCommand(command, ...values));
    const answer = await run().then((value) => ({ value }), (error) => ({ error: String(error) }));
    socket.end(JSON.stringify(answer));
  });
}

function activate() {
  const model = { id: "scripted", name: "Scripted", family: "scripted", version: "1", isDefault: true, isUserSelectable: true };
  vscode.lm.registerLanguageModelChatProvider("copilot", {
    provideLanguageModelChatInformation: () => [
      { ...model, maxInputTokens: 1e6, maxOutputTokens: 1e3, capabilities: { toolCalling: true } },
    ],
    provideLanguageModelChatResponse: async () => {},
    provideTokenCount: async () => 1,
  });
  vscode.chat.createChatParticipant("scripted", (request, _, stream, token) => turn(request.sessionId, request, stream, token));
  const cli = vscode.chat.createChatParticipant("copilotcli", copilotTurn);
  vscode.chat.registerChatSessionContentProvider("copilotcli", { provideChatSessionContent }, cli);
  vscode.commands.registerCommand("composer.openComposer", (chat) => log("turns", { chat, prompt: "OPENED" }));

  const path = `${vscode.workspace.workspaceFolders[0].uri.fsPath}.sock`;
  fs.rmSync(path, { force: true });
  net.createServer(serve).listen(path);
}

module.exports = { activate };
