// Typed calls to one server, and the retrying of them.
import { Readable, type Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import * as grpc from "@grpc/grpc-js";
import type { Credentials } from "./credentials";
import { CONNECT_SECONDS, Dialer, explain } from "./dialer";
import { ArgumentError, CertificateError, errorOfCall, UnavailableError } from "./errors";
import { BlobServiceDefinition } from "./gen/farshore/v1/blob_service";
import { CheckpointServiceDefinition } from "./gen/farshore/v1/checkpoint_service";
import { ClusterServiceDefinition } from "./gen/farshore/v1/cluster_service";
import { DeviceServiceDefinition } from "./gen/farshore/v1/device_service";
import { JobServiceDefinition } from "./gen/farshore/v1/job_service";
import { TraceServiceDefinition } from "./gen/farshore/v1/trace_service";
import type { Init } from "./messages";
import type { Cluster } from "./options";

const SERVICES = [
  BlobServiceDefinition,
  CheckpointServiceDefinition,
  ClusterServiceDefinition,
  DeviceServiceDefinition,
  JobServiceDefinition,
  TraceServiceDefinition,
];

type Methods = typeof BlobServiceDefinition.methods &
  typeof CheckpointServiceDefinition.methods &
  typeof ClusterServiceDefinition.methods &
  typeof DeviceServiceDefinition.methods &
  typeof JobServiceDefinition.methods &
  typeof TraceServiceDefinition.methods;
type Name = keyof Methods;
type Request<N extends Name> = Init<ReturnType<Methods[N]["requestType"]["decode"]>>;
type Response<N extends Name> = ReturnType<Methods[N]["responseType"]["decode"]>;

interface Codec {
  create(init: unknown): unknown;
  encode(message: unknown): { finish(): Uint8Array };
  decode(bytes: Uint8Array): unknown;
}
type Method = { name: string; requestType: Codec; responseType: Codec };

const asBuffer = (bytes: Uint8Array) => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);

/** Returns a method's path, encoder and decoder, which each of grpc-js's calls takes first. */
function bind<N extends Name>(name: N) {
  const service = SERVICES.find(({ methods }) => name in methods) as (typeof SERVICES)[number];
  const method = (service.methods as Record<string, Method>)[name];
  const { requestType, responseType } = method;
  return [
    `/${service.fullName}/${method.name}`,
    (request: Request<N> | Uint8Array) =>
      asBuffer(
        request instanceof Uint8Array
          ? request
          : requestType.encode(requestType.create(request)).finish(),
      ),
    (bytes: Buffer) => responseType.decode(bytes) as Response<N>,
  ] as const;
}

/** One connection, made on first use. It keeps Node running only during a call. */
export class Channel {
  readonly #dialer: Dialer;
  readonly #metadata = new grpc.Metadata();

  /** With a session's `credential`, the server is its worker. */
  constructor(address: string, credentials: Credentials, credential?: string) {
    this.#dialer = new Dialer(address, credentials, credential !== undefined);
    if (credentials.token) this.#metadata.set("authorization", `Bearer ${credentials.token}`);
    if (credential) this.#metadata.set("farshore-credential", credential);
  }

  get #client(): grpc.Client {
    return this.#dialer.client;
  }

  /** How many milliseconds its latest connection has been up, counting only since `start`. */
  connectedSince(start: number): number {
    return this.#dialer.connectedSince(start);
  }

  call<N extends Name>(name: N, request: Request<N>, seconds = Infinity): Promise<Response<N>> {
    return new Promise((resolve, reject) => {
      const [path, encode, decode] = bind(name);
      let bytes: Buffer;
      try {
        bytes = encode(request);
      } catch (cause) {
        throw new ArgumentError(`${name} has a bad field: ${(cause as Error).message}`);
      }
      const options = { deadline: Date.now() + 1000 * seconds };
      const done: grpc.requestCallback<Response<N>> = (failure, response) =>
        failure ? reject(failure) : resolve(response as Response<N>);
      this.#client.makeUnaryRequest(path, asBuffer, decode, bytes, this.#metadata, options, done);
    });
  }

  /** Takes from `requests` only as fast as the server does. */
  write<N extends Name>(name: N, requests: Iterable<Request<N>>): Promise<void> {
    return new Promise((resolve, reject) => {
      const source = Readable.from(requests, { highWaterMark: 1 });
      const call = this.#client.makeClientStreamRequest(
        ...bind(name),
        this.#metadata,
        (failure) => {
          source.destroy();
          if (failure) reject(failure);
          else resolve();
        },
      );
      source.pipe(call as Writable);
    });
  }

  async *read<N extends Name>(name: N, request: Request<N>): AsyncGenerator<Response<N>> {
    const call = this.#client.makeServerStreamRequest(...bind(name), request, this.#metadata);
    try {
      yield* call as AsyncIterable<Response<N>>;
    } finally {
      call.cancel();
    }
  }

  /** Opens DeviceService.Stream. The caller encodes the requests. */
  openStream(): grpc.ClientDuplexStream<Uint8Array, Response<"stream">> {
    return this.#client.makeBidiStreamRequest(...bind("stream"), this.#metadata);
  }

  /** Calls that have started go on. */
  close(): void {
    this.#dialer.close();
  }
}

/** The connections to one server. */
export class Endpoint {
  /** For batches and small calls, which must not queue behind large data. */
  readonly control: Channel;
  /** For bulk copies and blobs. */
  readonly bulk: Channel;

  constructor(
    readonly address: string,
    credentials: Credentials,
    readonly credential?: string,
  ) {
    this.control = new Channel(address, credentials, credential);
    this.bulk = new Channel(address, credentials, credential);
  }

  close(): void {
    this.control.close();
    this.bulk.close();
  }
}

export type CallFailure = Pick<grpc.StatusObject, "code" | "details">;

/** Throws `error` again unless it is a call's status. */
export function asCallFailure(error: unknown): CallFailure {
  if (error instanceof Error && "code" in error && "details" in error) return error as CallFailure;
  throw error;
}

function isTransient({ code, details }: CallFailure): boolean {
  // A server that stops cancels its calls, and grpc-js reports some broken connections as INTERNAL.
  return (
    code === grpc.status.UNAVAILABLE ||
    code === grpc.status.CANCELLED ||
    (code === grpc.status.INTERNAL && details.startsWith("Received RST_STREAM"))
  );
}

/** Exponential backoff for one call, for `patience` seconds from its first failure. */
export class Backoff {
  #deadline = Infinity;
  #pause = 0;

  constructor(private readonly patience: number) {}

  reset(): void {
    this.#deadline = Infinity;
    this.#pause = 0;
  }

  /** Resolves when the call can be made again, or rejects with its error. */
  async pauseOrThrow(failure: CallFailure, server: Endpoint): Promise<void> {
    if (!isTransient(failure)) throw errorOfCall(failure);
    this.#deadline = Math.min(this.#deadline, performance.now() + 1000 * this.patience);
    this.#pause = Math.min(2 * this.#pause || 10, 250);
    await sleep((this.#pause * (1 + Math.random())) / 2);
    if (performance.now() >= this.#deadline) {
      throw new UnavailableError(
        `the server at ${server.address} is unavailable: ${explain(failure)}`,
      );
    }
  }
}

// If only one side uses TLS, gRPC's message depends on which side notices first.
function adviceFor({ token, roots }: Credentials, details: string): string {
  if (details.includes("ECONNREFUSED")) return "start `farshore serve`, or set FARSHORE_ADDRESS";
  const remedy =
    token || roots
      ? "if it has no TLS, unset FARSHORE_TOKEN, FARSHORE_TOKEN_FILE and FARSHORE_CA"
      : "if it has TLS, set FARSHORE_TOKEN and FARSHORE_CA";
  return `check FARSHORE_ADDRESS, or ${remedy}`;
}

/** Explains the failure of a client's first call. */
function connectError({ address, credentials }: Cluster, failure: CallFailure): Error {
  const { code } = failure;
  const details = explain(failure);
  if (code === grpc.status.UNAUTHENTICATED || code === grpc.status.PERMISSION_DENIED) {
    return errorOfCall(failure);
  }
  if (/\bcertificate\b/.test(details)) {
    return new CertificateError(
      `the certificate of ${address} is not trusted; set FARSHORE_CA to the cluster's ca.crt, ` +
        `and use a host name that the certificate has (${details})`,
    );
  }
  const advice = adviceFor(credentials, details);
  return new UnavailableError(`no Farshore server answers at ${address}; ${advice} (${details})`);
}

/** The connections to the scheduler, whose address is the cluster's. */
export class Scheduler extends Endpoint {
  readonly patience: number;
  readonly #cluster: Cluster;
  #closed = false;

  constructor(cluster: Cluster) {
    super(cluster.address, cluster.credentials);
    this.patience = cluster.patience;
    this.#cluster = cluster;
  }

  get cluster(): Cluster {
    return this.#cluster;
  }

  /** A session's direct path. */
  worker(address: string, credential: string): Endpoint {
    return new Endpoint(address, this.#cluster.credentials, credential);
  }

  /** Returns the scheduler's release. Never retries, so that a wrong address shows at once. */
  async getVersion(): Promise<string> {
    try {
      return (await this.control.call("getVersion", {}, CONNECT_SECONDS)).version;
    } catch (error) {
      throw connectError(this.#cluster, asCallFailure(error));
    }
  }

  /** Tries until the scheduler answers. `attempt` must be safe to repeat. */
  async retry<T>(attempt: (backoff: Backoff) => Promise<T>): Promise<T> {
    const backoff = new Backoff(this.patience);
    for (;;) {
      if (this.#closed) throw new ArgumentError("the client has been closed");
      try {
        return await attempt(backoff);
      } catch (error) {
        await backoff.pauseOrThrow(asCallFailure(error), this);
      }
    }
  }

  override close(): void {
    this.#closed = true;
    super.close();
  }

  /** Makes a unary call that is safe to repeat. */
  call<N extends Name>(name: N, request: Request<N>): Promise<Response<N>> {
    return this.retry(() => this.control.call(name, request));
  }
}
