// Reaching a chat takes the keyboard focus. These helpers run one such job at a time, and restore the focus afterwards.
const vscode = require("vscode");

const GROUPS = ["First", "Second", "Third", "Fourth", "Fifth", "Sixth", "Seventh", "Eighth"];

/** @type {Promise<unknown>} */
let turn = Promise.resolve();

/**
 * Runs `work` once all earlier work has ended.
 * @template T
 * @param {() => Promise<T>} work
 */
function inTurn(work) {
  const done = turn.then(work);
  turn = done.catch(() => {});
  return done;
}

/**
 * Runs `work`, and then makes the tab that was active before it active again.
 * @template T
 * @param {() => Promise<T>} work
 */
async function borrowed(work) {
  const { viewColumn, activeTab } = vscode.window.tabGroups.activeTabGroup;
  try {
    return await work();
  } finally {
    const tabs = vscode.window.tabGroups.all.find((group) => group.viewColumn === viewColumn)?.tabs ?? [];
    // The editor sometimes replaces all of its tab objects, and the tab must then be found by its label.
    const tab = tabs.find((it) => it === activeTab) ?? tabs.find((it) => it.label === activeTab?.label);
    if (tab && GROUPS[viewColumn - 1]) {
      await vscode.commands.executeCommand(`workbench.action.focus${GROUPS[viewColumn - 1]}EditorGroup`);
      await vscode.commands.executeCommand("workbench.action.openEditorAtIndex", tabs.indexOf(tab));
    }
  }
}

module.exports = { borrowed, inTurn };
