// Asks a person to approve a tool call in a turn that AxiOwl hosts. `worker.rs` is the other end.
import { createConnection } from "node:net";

const approvalSocket = process.env.AXIOWL_APPROVAL_SOCKET ?? "";

/** Whether a person decides on the calls that this turn's access does not cover. */
export const personIsAsked = approvalSocket !== "";

/**
 * Waits for the person's answer. Returns `undefined` if they approve, and otherwise the refusal to show the model.
 * @param {string} tool
 * @param {unknown} input
 * @returns {Promise<string | undefined>}
 */
export async function askPerson(tool, input) {
  try {
    const connection = createConnection(approvalSocket).setEncoding("utf8");
    connection.write(`${JSON.stringify({ tool, input })}\n`);
    let received = "";
    for await (const chunk of connection) received += chunk;
    const { approved, why } = JSON.parse(received);
    return approved === true ? undefined : `Not approved. ${why}`;
  } catch {
    return "Nobody could be asked about that.";
  }
}
