// The exceptions, and which one stands for each of the server's errors.
import { type BatchError, ErrorReason } from "./gen/farshore/v1/batch";

/** The base class of the client's errors. */
export class FarshoreError extends Error {
  override name = "FarshoreError";
}

/** A request is malformed, does not fit its kernel, or passes a limit. */
export class ArgumentError extends FarshoreError {
  override name = "ArgumentError";
}

/** A program does not compile, or has no such entry point. The message has the log. */
export class CompileError extends FarshoreError {
  override name = "CompileError";
}

/** There is no such device, checkpoint, job, blob or object. */
export class NotFoundError extends FarshoreError {
  override name = "NotFoundError";
}

/** The cluster has evicted a blob, or never had it. */
export class MissingBlobsError extends NotFoundError {
  override name = "MissingBlobsError";
}

/** A checkpoint has that name already. */
export class AlreadyExistsError extends FarshoreError {
  override name = "AlreadyExistsError";
}

/** The cluster has no room now. */
export class ResourceExhaustedError extends FarshoreError {
  override name = "ResourceExhaustedError";
}

/** The device, or the session's budget, has too little memory left. */
export class OutOfMemoryError extends ResourceExhaustedError {
  override name = "OutOfMemoryError";
}

/** A kernel faulted. Only a recoverable session goes on. */
export class DeviceFaultError extends FarshoreError {
  override name = "DeviceFaultError";
}

/** Work passed the session's timeout. Only a recoverable session goes on. */
export class BatchTimeoutError extends FarshoreError {
  override name = "BatchTimeoutError";
}

/** TensorFlow refused a model or an operation, crashed, or is not installed. */
export class TensorFlowError extends FarshoreError {
  override name = "TensorFlowError";
}

/** The session has ended, and the message says why. */
export class SessionEndedError extends FarshoreError {
  override name = "SessionEndedError";
}

/** A session could not be recovered, or a checkpoint is damaged. */
export class DataLossError extends SessionEndedError {
  override name = "DataLossError";
}

/** No server answered within the client's `patience`. Queued work is kept. */
export class UnavailableError extends FarshoreError {
  override name = "UnavailableError";
}

/** The cluster wants a token, and got none, a wrong one or a revoked one. */
export class UnauthenticatedError extends FarshoreError {
  override name = "UnauthenticatedError";
}

/** The token's role does not allow the call. */
export class PermissionDeniedError extends FarshoreError {
  override name = "PermissionDeniedError";
}

/** The server's certificate is from another authority, for another host, or out of date. */
export class CertificateError extends FarshoreError {
  override name = "CertificateError";
}

type ErrorClass = typeof FarshoreError;

const BY_REASON: Partial<Record<ErrorReason, ErrorClass>> = {
  [ErrorReason.MISSING_BLOBS]: MissingBlobsError,
  [ErrorReason.OUT_OF_MEMORY]: OutOfMemoryError,
  [ErrorReason.COMPILE_FAILED]: CompileError,
  [ErrorReason.DEVICE_FAULT]: DeviceFaultError,
  [ErrorReason.TIMEOUT]: BatchTimeoutError,
  [ErrorReason.SESSION_ENDED]: SessionEndedError,
  [ErrorReason.TENSORFLOW_FAILED]: TensorFlowError,
};

// Keyed by gRPC's status numbers: its enum would load the whole library on the caller's thread.
const BY_CODE: Partial<Record<number, ErrorClass>> = {
  3: ArgumentError,
  5: NotFoundError,
  6: AlreadyExistsError,
  7: PermissionDeniedError,
  8: ResourceExhaustedError,
  11: ArgumentError,
  14: UnavailableError,
  15: DataLossError,
  16: UnauthenticatedError,
};

export function errorOfBatch({ reason, code, message }: BatchError): FarshoreError {
  if (reason === ErrorReason.UNKNOWN_HANDLE) {
    message += " (an earlier error may have kept it from being made)";
  }
  return new (BY_REASON[reason] ?? BY_CODE[code] ?? FarshoreError)(message);
}

export function errorOfCall({ code, details }: { code: number; details: string }): FarshoreError {
  if (details.startsWith("no device ")) return new NotFoundError(details);
  return new (BY_CODE[code] ?? FarshoreError)(details);
}

/** An error as it crosses between threads, which would lose its class. */
export interface PlainError {
  name: string;
  message: string;
}

export function toPlainError(error: unknown): PlainError {
  if (error instanceof Error) return { name: error.name, message: error.message };
  return { name: "FarshoreError", message: String(error) };
}

export function fromPlainError({ name, message }: PlainError): FarshoreError {
  const classes = [...Object.values(BY_REASON), ...Object.values(BY_CODE), CertificateError];
  // Match an instance's `name`, since a minifier renames classes.
  return new (classes.find((Class) => Class && new Class().name === name) ?? FarshoreError)(
    message,
  );
}
