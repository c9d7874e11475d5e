// Typed calls over one connection.
import { hostname } from "node:os";
import { Readable, type Writable } from "node:stream";
import * as grpc from "@grpc/grpc-js";
import type { Credentials } from "./credentials";
import { Dialer } from "./dialer";
import { ArgumentError } from "./errors";
import { BlobServiceDefinition } from "./gen/farshore/v1/blob_service";
import { CheckpointServiceDefinition } from "./gen/farshore/v1/checkpoint_service";
import { ClusterServiceDefinition } from "./gen/farshore/v1/cluster_service";
import { DeviceServiceDefinition } from "./gen/farshore/v1/device_service";
import { JobServiceDefinition } from "./gen/farshore/v1/job_service";
import { TraceServiceDefinition } from "./gen/farshore/v1/trace_service";
import type { Init } from "./messages";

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
export type Name = keyof Methods;
export type Request<N extends Name> = Init<ReturnType<Methods[N]["requestType"]["decode"]>>;
export type Response<N extends Name> = ReturnType<Methods[N]["responseType"]["decode"]>;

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

/** Returns a function that makes a CallFailure of the error of a call that starts now. */
function startCall(): (error: Error) => Error {
  const startedAt = performance.now();
  return (error) => Object.assign(error, { startedAt });
}

export interface Peer {
  address: string;
  credentials: Credentials;
  /** With a session's credential, the server is its worker. */
  credential?: string;
}

/** One connection, made on first use. It keeps Node running only during a call. */
export class Channel {
  readonly #dialer: Dialer;
  readonly #metadata = new grpc.Metadata();
  readonly #transfers = new Set<{ cancel(): void }>();

  constructor({ address, credentials, credential }: Peer, options: grpc.ChannelOptions = {}) {
    this.#dialer = new Dialer(address, credentials, credential !== undefined, options);
    // Metadata has to be printable ASCII.
    this.#metadata.set("farshore-host", hostname().replace(/[^ -~]/g, "?"));
    if (credentials.token) this.#metadata.set("authorization", `Bearer ${credentials.token}`);
    if (credential) this.#metadata.set("farshore-credential", credential);
  }

  get #client(): grpc.Client {
    return this.#dialer.client;
  }

  /** How many calls of `write` and `read` are running. */
  get transfers(): number {
    return this.#transfers.size;
  }

  /** How many milliseconds its latest connection has been up, counting only since `start`. */
  connectedSince(start: number): number {
    return this.#dialer.connectedSince(start);
  }

  /** Starts the handshakes ahead of a call. */
  connect(): void {
    this.#client.getChannel().getConnectivityState(true);
  }

  /** Cancels the calls of `write` and `read`, and gives later calls a new connection. */
  reconnect(): void {
    for (const call of this.#transfers) call.cancel();
    this.#dialer.replace();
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
      const failureOf = startCall();
      const options = { deadline: Date.now() + 1000 * seconds };
      const done: grpc.requestCallback<Response<N>> = (error, response) =>
        error ? reject(failureOf(error)) : resolve(response as Response<N>);
      this.#client.makeUnaryRequest(path, asBuffer, decode, bytes, this.#metadata, options, done);
    });
  }

  /** Takes from `requests` only as fast as the server does. */
  write<N extends Name>(name: N, requests: Iterable<Request<N>>): Promise<void> {
    return new Promise((resolve, reject) => {
      const failureOf = startCall();
      const source = Readable.from(requests, { highWaterMark: 1 });
      const call = this.#client.makeClientStreamRequest(...bind(name), this.#metadata, (error) => {
        this.#transfers.delete(call);
        source.destroy();
        if (error) reject(failureOf(error));
        else resolve();
      });
      this.#transfers.add(call);
      source.pipe(call as Writable);
    });
  }

  async *read<N extends Name>(name: N, request: Request<N>): AsyncGenerator<Response<N>> {
    const failureOf = startCall();
    const call = this.#client.makeServerStreamRequest(...bind(name), request, this.#metadata);
    this.#transfers.add(call);
    try {
      yield* call as AsyncIterable<Response<N>>;
    } catch (error) {
      throw failureOf(error as Error);
    } finally {
      this.#transfers.delete(call);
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
