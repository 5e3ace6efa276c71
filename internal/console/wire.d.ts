// The JSON of /-/api, as far as the console uses it. Package internal/wire is the original.
declare namespace Wire {
  interface Info { version: string; namespace: string; dev: boolean; durable: boolean; node?: string; now: string }
  interface Cluster { self: string; nodes: string[]; services: string; entities: Record<string, string> }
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

  type RunCounts = Record<string, number>;
  interface TaskWork { queued: number; running: number }
  interface TaskHub { name: string; retention?: string; approvalEvents?: string[]; instances: RunCounts; workers: number; turns: TaskWork; activities: TaskWork }
  interface TaskBinding {
    hub: string; name: string; source: string; orchestration: string; maxRunning?: number;
    runs: RunCounts; duplicates: number; finished: number; seconds: number; problem?: string;
  }
  interface Origin { entity: string; messageId: string; sequenceNumber: number; enqueued: string }
  interface TaskFailure { type: string; message: string; stackTrace?: string }
  interface TaskInstance {
    id: string; name: string; version?: string; status: string; created: string; updated: string; startAt?: string; finished?: string;
    parent?: string; tags?: Record<string, string>; trigger?: Origin; input?: string; output?: string; customStatus?: string; failure?: TaskFailure;
  }
  interface TaskAttempt { status: string; started: string; ended?: string; instance?: string; output?: string; failure?: TaskFailure }
  interface TaskStep extends TaskAttempt { index: number; kind: string; name?: string; input?: string; fireAt?: string; retries?: TaskAttempt[]; cut?: boolean }
  interface TaskHistory { steps: TaskStep[]; total: number; counts: RunCounts }

  interface WorkflowFigures { runs: RunCounts; finished: number; seconds: number }
  interface WorkflowTrigger { name: string; type: string; next?: string; maxRuns?: number; problem?: string }
  interface Workflow extends WorkflowFigures { name: string; state: string; stateless?: boolean; trigger?: WorkflowTrigger; returned?: number }
  interface WorkflowSource extends WorkflowFigures { source: string; workflow: string }
  interface WorkflowError { code: string; message: string }
  interface WorkflowContent { json?: string; size?: number; cut?: boolean; secure?: boolean }
  interface WorkflowApproval { action: string; rounds?: number[] }
  interface WorkflowLoop { items?: number; begun: number; failed: number; failedRounds?: number[]; active?: number[]; shown: number }
  interface WorkflowStep {
    rounds?: number[]; status: string; code?: string; started?: string; ended?: string; due?: string; error?: WorkflowError;
    inputs?: WorkflowContent; outputs?: WorkflowContent; tracked?: string; loop?: WorkflowLoop;
    retries?: { started: string; ended: string; error: WorkflowError }[];
    decision?: { approver: string; decision: string; timestamp: string; comment?: string };
  }
  interface WorkflowAction {
    name: string; type: string; description?: string; parent?: string; branch?: string;
    runAfter?: { action: string; statuses: string[] }[]; step?: WorkflowStep;
  }
  interface WorkflowRun {
    workflow: string; id: string; version: string; status: string; started: string; ended?: string; error?: WorkflowError; trackingId: string;
    message?: Origin; resubmits?: string; cancelledBy?: string; pending?: number; approvals?: WorkflowApproval[];
    trigger?: WorkflowAction; actions?: WorkflowAction[]; outputs?: WorkflowContent;
  }

  interface GridTopic { name: string; kind: string; inputSchema: string; published: number; unmatched: number; subscriptions: GridSubscription[] }
  interface GridKeys { endpoint: string; key: string; secondKey: string }
  interface GridSubscription {
    name: string; provisioningState: string; problem?: string;
    properties: { destination?: { endpointType: string; properties: { endpointBaseUrl?: string; resourceId?: string } } };
    pending: number; inFlight: number; retrying: number; deadLetters: number; oldest?: string;
    matched: number; outcomes: Record<string, number>; deadReasons: Record<string, number>;
  }
  interface GridAttempt { at: string; outcome: string; status?: number; detail?: string }
  interface GridEvent {
    sequenceNumber: number; id: string; type: string; subject: string; publishTime: string;
    attempts: GridAttempt[]; deliveryAttempts: number; nextAttempt?: string; deadLetterReason?: string; written?: boolean;
  }
  interface GridEvents { events: GridEvent[]; next?: number }
  interface GridChoice { sequenceNumbers?: number[]; all?: boolean }

  interface EventHub {
    name: string; partitionCount: number; retention: string; consumerGroups: string[];
    events: number; sizeInBytes: number; appended: number; readers: number; lastEnqueuedAt?: string; unavailable?: boolean;
  }
  interface ConsumerGroup { name: string; readers: number; behind: number }
  interface PartitionReader { group: string; who: string; ownerLevel?: number; since: string; behind: number }
  interface Partition { id: string; events: number; sizeInBytes: number; firstSequenceNumber: number; lastSequenceNumber: number; lastEnqueuedAt?: string; readers: PartitionReader[] }
  interface HubEvent extends Message { sequenceNumber: number; offset: number; enqueuedAt: string; size: number; undecodable?: string }
}
