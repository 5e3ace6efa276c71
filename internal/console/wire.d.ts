// The JSON of /-/api, as far as the console uses it. Package internal/wire is the original.
declare namespace Wire {
  interface Info { version: string; namespace: string; dev: boolean; durable: boolean; now: string }
  interface Clock { now: string; offset: string; frozen: boolean }
  interface Deleted { messages: number }

  type Kind = "queue" | "topic" | "subscription";
  type Counts = Record<"active" | "locked" | "delayed" | "deferred" | "scheduled" | "dead" | "transferring" | "transferDead", number>;
  type Totals = Record<"arrived" | "completed" | "retried" | "lockExpiries" | "deadLettered", number>;
  type Settings = Record<string, string | number | boolean>;
  interface Figures { counts: Counts; totals: Totals; sizeInBytes: number; receivers: number; oldest?: string }
  interface Summary extends Figures { path: string; kind: Kind; status: string; requiresSession: boolean; unavailable?: boolean }
  interface Entity extends Summary { settings: Settings; created?: string; updated?: string }
  interface EntityList { total: number; sum: Figures; entities: Summary[] }

  type Value = string | number | boolean | null | { type: string; value: unknown };
  type Properties = Record<string, Value>;
  type Addressing = Partial<Record<"messageId" | "correlationId" | "sessionId" | "subject" | "contentType" | "to" | "replyTo" | "replyToSessionId", string>>;
  interface Message extends Addressing {
    body?: string; bodyBase64?: string; value?: Value;
    partitionKey?: string; timeToLive?: string; scheduledAt?: string; properties?: Properties;
  }
  interface Sent { receipts: { sequenceNumber: number; duplicate?: boolean }[] }
  interface Event { at: string; kind: string; who?: string; detail?: string }
  interface Stored extends Message {
    truncated?: boolean; undecodable?: string; sequenceNumber: number; state: string; deliveryCount: number; size: number;
    enqueuedAt: string; expiresAt?: string; delayedUntil?: string; lockedBy?: string; lockedUntil?: string;
    deadLetterReason?: string; deadLetterDescription?: string; deadLetterSource?: string; contractVersion?: string;
    timeline?: Event[]; diagnosis?: string;
  }
  interface Page { messages: Stored[]; next?: number }
  interface Session { id: string; messages: number; stateSize: number; lockedBy?: string; lockedUntil?: string }
  interface SessionList { total: number; sessions: Session[] }

  interface SQL { expression: string; parameters?: Properties }
  interface Rule { name: string; filter?: SQL; correlation?: Addressing & { properties?: Properties }; action?: SQL }
  interface RuleList { rules: Rule[]; more: boolean }
  interface Step { depth: number; condition: string; outcome: string; because?: string }
  interface Verdict { rule: string; matches: boolean; error?: string; steps: Step[] | null; result?: Properties }
  interface TrialResult { verdicts: Verdict[] }

  type Filter = Partial<Record<"reason" | "messageId" | "correlationId" | "contractVersion" | "where", string>>;
  interface Group { reason: string; description?: string; count: number; oldest: string; newest: string }
  interface Note { reason: string; owner?: string; replay?: string; text?: string; by?: string; at?: string }
  interface Reasons { total: number; groups: Group[]; notes: Note[]; next?: number }
  interface Edit extends Message { removeProperties?: string[] }
  interface Triage {
    sequenceNumbers?: number[]; all?: boolean; filter?: Filter; from?: number; through?: number;
    edit?: Edit; dryRun?: boolean; by?: string;
  }
  interface Skip { sequenceNumber: number; why: string }
  interface Triaged { sequenceNumbers: number[]; skipped?: Skip[]; locked?: number; next?: number; through?: number }
}
