// The part of Copilot's SDK that the extension uses. Copilot supplies the module itself.
declare module "@github/copilot-sdk/extension" {
  export function joinSession(config: object): Promise<{
    sessionId: string;
    send(message: { prompt: string; mode?: "immediate" }): Promise<string>;
    rpc: {
      queue: { pendingItems(): Promise<{ items: { displayText: string }[]; steeringMessages?: string[] }> };
      metadata: { activity(): Promise<{ hasActiveWork: boolean }> };
    };
  }>;
}
