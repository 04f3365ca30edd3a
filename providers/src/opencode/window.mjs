// AxiOwl's plugin for a window of OpenCode 2. `axiowl install` writes it, and `axiowl uninstall` removes it.
import { spawn } from "node:child_process";
import { announce, serve, settings } from "../kit/bridge.mjs";

const MOST_EARLIER = 16;
/** How often we check which chat is on the screen, since no event says so. */
const LOOK = 250;

/** @param {any} context */
function setup({ client, data, ui }) {
  /** The chats that this window has shown. @type {Set<string>} */
  const held = new Set();
  /** The last error since each chat's last prompt. @type {Map<string, string>} */
  const troubles = new Map();
  /** The chat that the window last showed, then the ids that it had before `/new`. @type {string[]} */
  let shown = [];
  let shownSince = 0;
  let cameFromHome = false;
  let announced = "";

  /** @param {string} id */
  const presenceOf = (id) => {
    const asks = (/** @type {string} */ it) => data.session.permission.list(it)?.length || data.session.form.list(it)?.length;
    if (data.session.status(id) === "idle") return "idle";
    return [id, ...data.session.family(id)].some(asks) ? "waiting" : "busy";
  };

  /** Records the chat that is on the screen, and says whether it has changed. */
  const followScreen = () => {
    const { sessionID } = ui.router.current();
    const session = sessionID && data.session.get(data.session.root(sessionID));
    if (!session || session.id === shown[0]) return false;
    const isNew = !session.fork && !held.has(session.id) && session.time.created > shownSince && cameFromHome;
    shown = [session.id, ...(isNew ? shown.slice(0, MOST_EARLIER) : [])];
    shownSince = Date.now();
    held.add(session.id);
    return true;
  };

  /** Announces what holders.rs reads, if it has changed. */
  const look = () => {
    try {
      const hasMoved = followScreen();
      cameFromHome = ui.router.current().type === "home" || (cameFromHome && !hasMoved);
      const sessions = Array.from(held, (id) => [id, { presence: presenceOf(id), trouble: troubles.get(id) }]);
      const state = { generation: "two", one_turn: false, shown, sessions: Object.fromEntries(sessions) };
      if (JSON.stringify(state) !== announced) announce(state);
      announced = JSON.stringify(state);
      // Have AxiOwl update its registry now, since this state is lost when the window closes.
      const [program, ...words] = settings.changed;
      if (hasMoved) spawn(program, words, { stdio: "ignore", windowsHide: true }).on("error", () => {}).unref();
    } catch {
      // A failure of ours must not break the user's chat.
    }
  };

  /**
   * Prompts a session, which keeps its agent and model. A request with no session only tests that this process answers.
   * @param {any} request
   */
  const deliver = async ({ session, prompt, toast }) => {
    if (!session) return {};
    held.add(session);
    troubles.delete(session);
    look();
    await client.session.prompt({ sessionID: session, text: prompt.parts[0].text, delivery: "steer" });
    // A toast tells the user, since the window may be showing another chat, or the empty screen after `/new`.
    ui.toast.show({ message: toast, variant: "info" });
    return { status: 200 };
  };

  const stopListening = data.listen((/** @type {any} */ { details: event }) => {
    if (event.type === "session.retry.scheduled") troubles.set(event.data.sessionID, event.data.error.message.slice(0, 1000));
    if (event.type === "session.inbox.enqueued") troubles.delete(event.data.sessionID);
    if (/^(session\.(created|execution)|permission|form)/.test(event.type)) setTimeout(look);
  });
  const timer = setInterval(look, LOOK).unref();
  look();
  const stopServing = serve(deliver);
  return () => {
    clearInterval(timer);
    stopListening();
    stopServing();
  };
}

export default { id: "axiowl", setup };
