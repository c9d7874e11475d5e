import { Blob } from "./blob";
import { DeviceBuffer } from "./buffer";
import { type Connection, MAX_INLINE_BYTES } from "./connection";
import type { KernelSignature } from "./gen/farshore/v1/kernel";
import { describeLaunch, type Launch, type TimeOptions, timingOf } from "./launch";
import { DeviceObject } from "./object";
import { checkLaunch } from "./signature";
import { type CompileOptions, describeProgram, type Source } from "./source";
import { Texture } from "./texture";

/** A compiled kernel. */
export class Program extends DeviceObject {
  /** Without a signature, only the server checks launches. */
  readonly #signature?: KernelSignature;

  /** @internal */
  static async compile(connection: Connection, source: Source, options: CompileOptions) {
    const blobs: Blob[] = [];
    let room = MAX_INLINE_BYTES;
    const described = describeProgram(source, options, connection.device.api, (data) => {
      room -= data.length;
      if (room >= 0) return { data };
      const blob = Blob.from(data);
      blobs.push(blob);
      return blob.content;
    });
    const program = connection.newNumber("program");
    const { signature } = await connection.request(
      { programAlloc: { ...described, program, describe: true } },
      { blobs, makes: { kind: "program", numbers: [program] } },
    );
    return new Program(connection, program, signature);
  }

  /** @internal */
  constructor(connection: Connection, number: number, signature?: KernelSignature) {
    super(connection, "program", number);
    this.#signature = signature;
  }

  /** Queues a launch. Throws an ArgumentError if it does not fit the kernel. */
  launch(launch: Launch<DeviceBuffer | Texture>): void {
    this.connection.enqueue({ programExec: this.#describe(launch) });
  }

  /**
   * Launches `warmUp` times (3), and returns the median seconds of `repeats` more launches (10).
   * The clock is the device's, and its other sessions pause meanwhile.
   */
  async time(launch: Launch<DeviceBuffer | Texture>, options: TimeOptions = {}): Promise<number> {
    const { warmUp, repeats } = timingOf(options, 10);
    const programExec = { ...this.#describe(launch), timed: true };
    const all = await this.connection.timeRepeatedly({ programExec }, warmUp + repeats);
    const seconds = all.slice(-repeats).sort((a, b) => a - b);
    return (seconds[(repeats - 1) >> 1] + seconds[repeats >> 1]) / 2;
  }

  #describe(launch: Launch<DeviceBuffer | Texture>) {
    const described = describeLaunch(this.number, launch, (arg) => {
      if (arg instanceof DeviceBuffer) {
        return { buffer: arg.numberIn(this.connection), dtype: arg.declaredDtype };
      }
      if (!(arg instanceof Texture)) return undefined;
      const { writable, linear } = arg.options;
      return { texture: { texture: arg.describe(this.connection), writable, linear } };
    });
    if (this.#signature) checkLaunch(this.#signature, described, launch.args);
    return described;
  }
}
