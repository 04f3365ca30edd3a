// The socket on which AxiOwl reaches a plugin: one line of JSON in, one line out.
import { randomBytes } from "node:crypto";
import { mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";

/**
 * Filled in by `axiowl install`.
 * @type {{ bridges: string } & Record<string, any>}
 */
export const settings = JSON.parse("{}");

const LONGEST_SOCKET_PATH = 100;
const bridgeName = `${process.pid}-${randomBytes(8).toString("hex")}`;

/**
 * Writes one of this bridge's files by renaming, so that a reader never sees a partial file.
 * @param {string} extension
 * @param {string} content
 */
function publish(extension, content) {
  const path = join(settings.bridges, bridgeName);
  mkdirSync(settings.bridges, { recursive: true, mode: 0o700 });
  writeFileSync(`${path}.new`, content);
  renameSync(`${path}.new`, `${path}.${extension}`);
}

/**
 * Saves `state` in a file, so that AxiOwl can read it even while this process is busy or suspended.
 * @param {unknown} state
 */
export function announce(state) {
  try {
    publish("state", JSON.stringify(state));
  } catch {
    // A failure of ours must not break the user's chat.
  }
}

/** Mail that waits for a suspended window is tried again when one of the bridge's files is written. */
function resumed() {
  try {
    publish("resumed", "");
  } catch {
    // A failure of ours must not break the user's chat.
  }
}

/**
 * On Windows this fails while a scanner has the file open. AxiOwl ignores the files of a process that has ended.
 * @param {string} path
 */
function remove(path) {
  try {
    rmSync(path, { force: true, recursive: true });
  } catch {
    // A failure of ours must not break the user's chat.
  }
}

/** A private path that this bridge may write to. The file is removed when the bridge stops. */
export function scratchFile() {
  return join(settings.bridges, `${bridgeName}.scratch`);
}

/**
 * Answers AxiOwl's requests until the returned function is called. It never throws, and keeps no process alive.
 * A plugin has one bridge at a time.
 * @param {(request: any) => unknown} handle
 * @returns {() => void}
 */
export function serve(handle) {
  const leftovers = ["address", "state", "scratch", "resumed"].map((extension) => join(settings.bridges, `${bridgeName}.${extension}`));
  const server = createServer((connection) => {
    let received = "";
    connection.setEncoding("utf8").on("error", () => {});
    connection.on("data", async (/** @type {string} */ chunk) => {
      received += chunk;
      if (!chunk.endsWith("\n")) return;
      let answer;
      try {
        answer = await handle(JSON.parse(received));
      } catch (error) {
        answer = { error: String(error) };
      }
      connection.end(`${JSON.stringify(answer ?? {})}\n`);
    });
  });
  const stop = () => {
    process.off("SIGCONT", resumed);
    server.close();
    leftovers.forEach(remove);
  };
  try {
    mkdirSync(settings.bridges, { recursive: true, mode: 0o700 });
    let socket = join(settings.bridges, `${bridgeName}.sock`);
    if (process.platform === "win32") {
      socket = `\\\\.\\pipe\\axiowl-${bridgeName}`;
    } else if (Buffer.byteLength(socket) > LONGEST_SOCKET_PATH) {
      const folder = mkdtempSync(join(tmpdir(), "axiowl-"));
      leftovers.push(folder);
      socket = join(folder, "s");
    } else {
      leftovers.push(socket);
    }
    // The address is published only once the socket listens, so that a reader can always connect to it.
    server.on("error", stop).on("listening", () => {
      try {
        publish("address", socket);
      } catch {
        stop();
      }
    });
    server.listen(socket).unref();
    process.once("exit", stop);
    process.on("SIGCONT", resumed);
  } catch {
    // A failure of ours must not break the user's chat.
  }
  return stop;
}
